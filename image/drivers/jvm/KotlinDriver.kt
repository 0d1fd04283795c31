package berth

import com.intellij.psi.PsiErrorElement
import com.intellij.psi.util.PsiTreeUtil
import java.io.File
import kotlin.coroutines.Continuation
import kotlin.coroutines.EmptyCoroutineContext
import kotlin.coroutines.startCoroutine
import kotlin.script.experimental.api.*
import kotlin.script.experimental.host.toScriptSource
import kotlin.script.experimental.jvm.BasicJvmReplEvaluator
import kotlin.script.experimental.jvm.baseClassLoader
import kotlin.script.experimental.jvm.jvm
import kotlin.script.experimental.jvm.updateClasspath
import org.jetbrains.kotlin.psi.*
import org.jetbrains.kotlin.scripting.compiler.plugin.impl.KJvmReplCompilerBase
import org.jetbrains.kotlin.scripting.compiler.plugin.repl.ReplCodeAnalyzerBase

/** Kotlin, through the REPL compiler of its scripting library. */
class KotlinDriver : ReplDriver() {
    private val compiler = KJvmReplCompilerBase<ReplCodeAnalyzerBase>()
    private val evaluator = BasicJvmReplEvaluator()
    private var calls = 0

    // The compiler's own jars are left out: to index them would take most of the start-up.
    private val compiling = ScriptCompilationConfiguration {
        updateClasspath(
            System.getProperty("java.class.path").split(':').map(::File)
                .filter { it.exists() && !it.name.matches(Regex("kotlin-(compiler|scripting).*")) })
        compilerOptions("-jvm-target", "17")
    }
    private val evaluating = ScriptEvaluationConfiguration {
        jvm { baseClassLoader(KotlinDriver::class.java.classLoader) }
    }

    private fun parse(source: String): List<KtDeclaration> {
        val project = compiler.state.getCompilationState(compiling).environment.project
        val text = source.replace("\r\n", "\n")
        val file = KtPsiFactory(project).createFile("check.kts", text)
        PsiTreeUtil.findChildOfType(file, PsiErrorElement::class.java)?.let {
            throw Invalid(lineAt(text.trimEnd(), it.textOffset.toLong()), it.errorDescription)
        }
        return file.script?.declarations.orEmpty()
    }

    override fun onlyDeclares(source: String) = parse(source).none { it is KtScriptInitializer }

    /** Imports must come first. They go on one line, so that the first file keeps its numbers. */
    override fun join(sources: List<String>): String {
        val import = Regex("(?m)^import [^;/\r\n]+;?")
        val text = super.join(sources)
        val imports = import.findAll(text).map { it.value.trimEnd(';') + "; " }.distinct()
        return imports.joinToString("") + text.replace(import, "")
    }

    private fun callOfMain(declarations: List<KtDeclaration>): String? =
        declarations.firstNotNullOfOrNull { declaration ->
            when (declaration) {
                is KtNamedFunction -> declaration.takeIf { it.name == "main" }?.let {
                    val takesArray = it.valueParameters.any { parameter -> !parameter.isVarArg }
                    val call = if (takesArray) "main(arrayOf<String>())" else "main()"
                    val suspends = it.modifierList?.text.orEmpty().contains("suspend")
                    if (suspends) "kotlinx.coroutines.runBlocking { $call }" else call
                }
                is KtObjectDeclaration ->
                    callOfMain(declaration.declarations)?.let { "${declaration.name}.$it" }
                is KtClass ->
                    callOfMain(declaration.companionObjects)?.let { "${declaration.name}.$it" }
                else -> null
            }
        }

    private fun <T> ResultWithDiagnostics<T>.orReject(name: String): T = valueOr { failure ->
        throw Rejected(
            failure.reports.filter { it.severity >= ScriptDiagnostic.Severity.ERROR }
                .map { "$name:${it.location?.start?.line ?: 1}: error: ${it.message}" }
                .joinToString("\n"))
    }

    /** Neither step really suspends, and runBlocking would take an interrupt for itself. */
    private fun <T> now(step: suspend () -> T): T {
        var outcome: Result<T>? = null
        step.startCoroutine(Continuation(EmptyCoroutineContext) { outcome = it })
        return outcome!!.getOrThrow()
    }

    private fun evaluateSnippet(source: String, name: String): String? {
        val file = "Call${++calls}.kts".also { fileNames[it] = name } // which names its class
        val script = source.toScriptSource(file)
        val compiled = now { compiler.compile(script, compiling) }.orReject(name)
        val evaluated = now { evaluator.eval(compiled, evaluating) }.orReject(name)
        return when (val result = evaluated.get().result) {
            is ResultValue.Error -> throw result.error
            is ResultValue.Value -> result.value?.takeIf { it != Unit }?.toString()
            else -> null
        }
    }

    override fun evaluate(source: String, name: String, callMain: Boolean): String? {
        val value = evaluateSnippet(source, name)
        val main = (if (callMain) callOfMain(parse(source)) else null) ?: return value
        evaluateSnippet(main, "main")
        return null
    }

    companion object {
        @JvmStatic
        fun main(arguments: Array<String>) = KotlinDriver().serve("0")
    }
}
