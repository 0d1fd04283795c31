package berth

import dotty.tools.dotc.ast.untpd
import dotty.tools.dotc.core.Contexts.Context
import dotty.tools.dotc.core.Phases.unfusedPhases
import dotty.tools.dotc.reporting.Diagnostic
import dotty.tools.repl.{AbstractFileClassLoader, CollectTopLevelImports, ParseResult, Parsed}
import dotty.tools.repl.{ReplCompiler, State, SyntaxErrors}
import java.lang.reflect.InvocationTargetException
import scala.runtime.{BoxedUnit, ScalaRunTime}
import scala.tools.asm.{ClassReader, ClassVisitor, ClassWriter, Opcodes}

/** Scala 3, through the compiler of its REPL, which wraps each call in an object. */
final class ScalaDriver extends ReplDriver:
  private val compiler = ReplCompiler()

  // The compiler's own jars are left out, since it would index them.
  private val classPath = sys.props("java.class.path").split(':')
    .filter(path => !path.startsWith("/opt/jvm/") || path.contains("-library")).mkString(":")
  private var state =
    dotty.tools.repl.ReplDriver(Array("-classpath", classPath, "-color:never")).initialState
  private val loader = Loader(state.context.settings.outputDir.value(using state.context))

  /**
   * A wrapper's body would run as its class is initialised, and so block any thread that it starts.
   * This makes the initialiser an ordinary method, `body`.
   */
  private class Loader(folder: dotty.tools.io.AbstractFile)
      extends AbstractFileClassLoader(folder, getClass.getClassLoader):
    override def findClass(name: String): Class[?] =
      val file = folder.lookupName(s"$name.class", directory = false)
      if file == null || !name.matches("""rs\$line\$\d+\$""") then return super.findClass(name)
      val writer = ClassWriter(0)
      val editor = new ClassVisitor(Opcodes.ASM9, writer):
        override def visitField(flags: Int, name: String, kind: String, sig: String, value: Any) =
          super.visitField(flags & ~Opcodes.ACC_FINAL, name, kind, sig, value)
        override def visitMethod(
            flags: Int, name: String, kind: String, sig: String, raises: Array[String]) =
          super.visitMethod(flags, if name == "<clinit>" then "$body" else name, kind, sig, raises)
      ClassReader(file.toByteArray).accept(editor, 0)
      val bytes = writer.toByteArray
      defineClass(name, bytes, 0, bytes.length)

  private def lineOf(error: Diagnostic) = if error.pos.exists then error.pos.line + 1 else 1

  private def parse(source: String): Option[Parsed] =
    // With the space, no code is taken for one of the REPL's commands.
    ParseResult(if source.startsWith(":") then s" $source" else source)(using state) match
      case parsed: Parsed => Some(parsed).filter(_.trees.nonEmpty)
      case SyntaxErrors(_, errors, _) =>
        val lines = source.stripTrailing.linesIterator.size
        throw Driver.Invalid(lineOf(errors.head).min(lines), errors.head.message)
      case _ => None

  override def onlyDeclares(source: String): Boolean =
    parse(source).forall(_.trees.forall(tree => tree.isDef || tree.isInstanceOf[untpd.Import]))

  private def callOfMain(tree: untpd.Tree)(using Context): Option[String] = tree match
    case method: untpd.DefDef if method.mods.annotations.exists(_.show.contains("main")) =>
      Some(if method.paramss.isEmpty then s"${method.name}" else s"${method.name}()")
    case method: untpd.DefDef if method.name.toString == "main" =>
      Some(if method.paramss.flatten.isEmpty then "main()" else "main(Array.empty[String])")
    case untpd.ModuleDef(name, body) if body.parents.exists(_.show == "App") =>
      Some(s"$name.main(Array.empty[String])")
    case untpd.ModuleDef(name, body) =>
      body.body.flatMap(callOfMain).headOption.map(call => s"$name.$call")
    case _ => None

  /** Hides the latest call's definitions from those to come. */
  private def disownWrapper() =
    state = state.copy(invalidObjectIndexes = state.invalidObjectIndexes + state.objectIndex)

  private def compile(parsed: Parsed, name: String): State =
    val run = compiler.newRun(state.context.fresh.setReporter(parsed.reporter), state)
    val context = run.runContext.withSource(parsed.source)
    compiler.compile(parsed)(using state.copy(context = context)) match
      case Left(errors) =>
        // The compiler keeps the wrapper's symbol, so its number cannot be used again.
        state = state.copy(objectIndex = state.objectIndex + 1)
        disownWrapper()
        val shown = errors.filterNot(_.message.matches("""\d+ errors? found"""))
          .map(error => s"$name:${lineOf(error)}: error: ${error.message}")
        throw Driver.Rejected(shown.mkString("\n"))
      case Right((_, next)) =>
        val imports = unfusedPhases(using next.context).collectFirst {
          case phase: CollectTopLevelImports => phase.imports
        }
        val allImports = next.imports + (next.objectIndex -> imports.getOrElse(Nil))
        next.copy(imports = allImports, context = state.context)

  private def evaluateSnippet(parsed: Parsed, name: String): String =
    fileNames.put(parsed.source.name, name)
    state = compile(parsed, name)
    val wrapper = loader.loadClass(s"rs$$line$$${state.objectIndex}$$")
    try
      wrapper.getMethod("$body").invoke(null)
      val last = wrapper.getMethods.find(_.getName == s"res${state.valIndex - 1}")
      last.filter(_ => parsed.trees.last.isTerm)
        .map(_.invoke(wrapper.getField("MODULE$").get(null)))
        .filter(value => value != null && !value.isInstanceOf[BoxedUnit])
        .map(ScalaRunTime.stringOf).orNull
    catch
      case failure: InvocationTargetException =>
        disownWrapper()
        throw failure.getCause

  override def evaluate(source: String, name: String, callMain: Boolean): String =
    parse(source).fold(null) { parsed =>
      val main = parsed.trees.flatMap(callOfMain(_)(using state.context)).headOption
      val value = evaluateSnippet(parsed, name)
      main.filter(_ => callMain).flatMap(call => parse(s"val _ = $call"))
        .fold(value)(evaluateSnippet(_, "main"))
    }

object ScalaDriver:
  def main(arguments: Array[String]): Unit =
    new ScalaDriver().serve("0")
