package berth;

import groovy.lang.Binding;
import groovy.lang.GroovyClassLoader;
import groovy.lang.GroovyCodeSource;
import groovy.lang.Script;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Path;
import java.util.List;
import org.codehaus.groovy.ast.ClassHelper;
import org.codehaus.groovy.ast.ClassNode;
import org.codehaus.groovy.ast.ImportNode;
import org.codehaus.groovy.ast.MethodNode;
import org.codehaus.groovy.ast.ModuleNode;
import org.codehaus.groovy.ast.expr.BinaryExpression;
import org.codehaus.groovy.ast.expr.CastExpression;
import org.codehaus.groovy.ast.expr.ConstantExpression;
import org.codehaus.groovy.ast.expr.DeclarationExpression;
import org.codehaus.groovy.ast.expr.EmptyExpression;
import org.codehaus.groovy.ast.expr.Expression;
import org.codehaus.groovy.ast.stmt.ExpressionStatement;
import org.codehaus.groovy.ast.stmt.Statement;
import org.codehaus.groovy.classgen.GeneratorContext;
import org.codehaus.groovy.control.CompilationFailedException;
import org.codehaus.groovy.control.CompilePhase;
import org.codehaus.groovy.control.CompilerConfiguration;
import org.codehaus.groovy.control.MultipleCompilationErrorsException;
import org.codehaus.groovy.control.SourceUnit;
import org.codehaus.groovy.control.customizers.CompilationCustomizer;
import org.codehaus.groovy.runtime.FormatHelper;
import org.codehaus.groovy.runtime.InvokerHelper;
import org.codehaus.groovy.runtime.MethodClosure;
import org.codehaus.groovy.syntax.Types;

/** Groovy. Each call is a script; its variables and methods go into a binding that all share. */
public final class GroovyDriver extends Driver {
    private final Binding binding = new Binding(new String[0]);
    private final Loader loader =
        new Loader(new CompilerConfiguration().addCompilationCustomizers(new Session()));
    private ModuleNode previous, current; // the last call that compiled, and this one
    private boolean hasValue;
    private int calls;

    public static void main(String[] arguments) throws Throwable {
        new GroovyDriver().serve("0");
    }

    private static final class Loader extends GroovyClassLoader {
        Loader(CompilerConfiguration configuration) {
            super(GroovyDriver.class.getClassLoader(), configuration);
        }

        void forget(Path file) {
            String path = Path.of("").toAbsolutePath().relativize(file).toString();
            removeClassCacheEntry(path.replaceFirst("\\.groovy$", "").replace('/', '.'));
            sourceCache.clear();
        }
    }

    /** Gives a call the imports of those before it, and makes its variables outlive it. */
    private final class Session extends CompilationCustomizer {
        Session() {
            super(CompilePhase.CONVERSION);
        }

        @Override
        public void call(SourceUnit unit, GeneratorContext context, ClassNode type) {
            if (current != null) return; // another class of this call, or a module that it uses
            current = unit.getAST();
            if (previous != null) copyImports(previous, current);
            List<Statement> statements = current.getStatementBlock().getStatements();
            hasValue = !statements.isEmpty() && hasValue(statements.get(statements.size() - 1));
            statements.forEach(GroovyDriver::bind);
            // The file's name is the class's, and a script may declare a class of that name too.
            if (type.isScript()) type.setName("Call" + ++calls);
        }
    }

    /** A class is looked up again by its name, since it may have been saved anew. */
    private static void copyImports(ModuleNode from, ModuleNode to) {
        for (ImportNode node : from.getImports())
            if (to.getImport(node.getAlias()) == null && !declares(to, node.getAlias()))
                to.addImport(node.getAlias(), ClassHelper.make(node.getClassName()));
        for (ImportNode node : from.getStarImports()) to.addStarImport(node.getPackageName());
        from.getStaticImports().forEach(to.getStaticImports()::putIfAbsent);
        from.getStaticStarImports().forEach(to.getStaticStarImports()::putIfAbsent);
    }

    private static boolean declares(ModuleNode module, String name) {
        return module.getClasses().stream()
            .map(ClassNode::getNameWithoutPackage).anyMatch(name::equals);
    }

    private static boolean hasValue(Statement statement) {
        return statement instanceof ExpressionStatement last
            && !(last.getExpression() instanceof BinaryExpression binary
                && Types.isAssignment(binary.getOperation().getType()));
    }

    /** Turns `int x = 1` into `x = (int) 1`. An undeclared name belongs to the binding. */
    private static void bind(Statement statement) {
        if (!(statement instanceof ExpressionStatement holder
                && holder.getExpression() instanceof DeclarationExpression declaration)
            || !declaration.getAnnotations().isEmpty()) return;
        Expression value = declaration.getRightExpression();
        if (!declaration.isMultipleAssignmentDeclaration()) {
            var variable = declaration.getVariableExpression();
            ClassNode type = variable.getOriginType();
            if (value instanceof EmptyExpression)
                value = new ConstantExpression(ClassHelper.isPrimitiveType(type) ? 0 : null);
            if (!variable.isDynamicTyped()) value = new CastExpression(type, value);
        }
        if (value instanceof EmptyExpression) return;
        var assignment = new BinaryExpression(
            declaration.getLeftExpression(), declaration.getOperation(), value);
        assignment.setSourcePosition(declaration);
        holder.setExpression(assignment);
    }

    @Override
    public void check(String source) throws Invalid {
        SourceUnit unit = SourceUnit.create("check.groovy", source);
        try {
            unit.parse();
            unit.completePhase();
            unit.nextPhase();
            unit.convert();
        } catch (MultipleCompilationErrorsException failure) {
            var error = failure.getErrorCollector().getSyntaxError(0);
            throw error == null ? new Invalid(1, failure.getMessage())
                : new Invalid(error.getLine(), error.getOriginalMessage());
        }
    }

    private Class<?> compile(String source, String name) throws Rejected {
        current = null;
        hasValue = false;
        try {
            var type = loader.parseClass(new GroovyCodeSource(source, name, "/groovy"), false);
            previous = current;
            return type;
        } catch (CompilationFailedException failure) {
            throw new Rejected(failure.getMessage().replaceFirst("^startup failed:\\s*", ""));
        }
    }

    private void runMain() throws ClassNotFoundException {
        for (ClassNode type : current.getClasses()) {
            if (type.getDeclaredMethods("main").stream().noneMatch(MethodNode::isStatic)) continue;
            Object[] arguments = {new String[0]};
            InvokerHelper.invokeStaticMethod(loader.loadClass(type.getName()), "main", arguments);
            return;
        }
    }

    @Override
    public String run(String source, String name) throws Throwable {
        Class<?> type = compile(source, name);
        if (!Script.class.isAssignableFrom(type)) {
            runMain();
            return null;
        }
        Script script = InvokerHelper.createScript(type, binding);
        for (Method method : type.getDeclaredMethods()) {
            String word = method.getName();
            if (!method.isSynthetic() && !word.matches("main|run"))
                binding.setVariable(word, new MethodClosure(script, word));
        }
        Object value = script.run();
        return hasValue && value != null ? FormatHelper.toString(value) : null;
    }

    @Override
    public void saved(Path file) throws IOException {
        withUsers(file).forEach(loader::forget);
    }
}
