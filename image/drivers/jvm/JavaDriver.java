package berth;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import jdk.jshell.DeclarationSnippet;
import jdk.jshell.Diag;
import jdk.jshell.JShell;
import jdk.jshell.MethodSnippet;
import jdk.jshell.Snippet;
import jdk.jshell.Snippet.Status;
import jdk.jshell.Snippet.SubKind;
import jdk.jshell.SnippetEvent;
import jdk.jshell.TypeDeclSnippet;
import jdk.jshell.UnresolvedReferenceException;
import jdk.jshell.execution.DirectExecutionControl;
import jdk.jshell.spi.ExecutionControl;
import jdk.jshell.spi.ExecutionControlProvider;
import jdk.jshell.spi.ExecutionEnv;

/** Java, through JShell. Code runs on the driver's own thread, so that one JVM is enough. */
public final class JavaDriver extends ReplDriver implements ExecutionControlProvider {
    private static final String[] IMPORTS = {
        "io", "math", "nio.file", "time", "util", "util.concurrent", "util.function", "util.stream",
    };
    private static final List<SubKind> EXPRESSIONS = List.of(
        SubKind.TEMP_VAR_EXPRESSION_SUBKIND, SubKind.VAR_VALUE_SUBKIND,
        SubKind.OTHER_EXPRESSION_SUBKIND);
    private static final int LIKENESS = 3; // snippets may share a wrapper; this tells them apart
    private static final Pattern MAIN =
        Pattern.compile("\\bstatic\\b[\\w\\s]*\\bvoid\\s+main\\s*\\(");
    private static final Pattern MEMBER_IMPORT =
        Pattern.compile("(?m)^\\s*+import\\s++(?:static\\s++)?([A-Z]\\w*+)\\.");

    private final JShell shell = JShell.builder().executionEngine(this, Map.of()).build();
    private Throwable thrown; // JShell reports only a copy

    public static void main(String[] arguments) throws Throwable {
        JavaDriver driver = new JavaDriver();
        // As one snippet, since each takes a run of the compiler.
        driver.shell.eval("import java." + String.join(".*; import java.", IMPORTS) + ".*;");
        driver.serve("0");
    }

    @Override
    public String name() {
        return "berth";
    }

    @Override
    public ExecutionControl generate(ExecutionEnv environment, Map<String, String> parameters) {
        return new DirectExecutionControl() {
            @Override
            protected String throwConvertedInvocationException(Throwable cause)
                throws RunException, InternalException {
                thrown = cause;
                return super.throwConvertedInvocationException(cause);
            }
        };
    }

    /** Each snippet is padded to begin on its own line, which makes JShell's lines the user's. */
    private List<String> split(String source) {
        List<String> snippets = new ArrayList<>();
        for (String rest = source; !rest.isBlank(); ) {
            var next = shell.sourceCodeAnalysis().analyzeCompletion(rest);
            int start = source.length() - rest.length();
            String padding = "\n".repeat(lineAt(source, start) - 1);
            switch (next.completeness()) {
                case EMPTY -> rest = "";
                case COMPLETE, COMPLETE_WITH_SEMI -> {
                    snippets.add(padding + next.source());
                    rest = next.remaining();
                }
                default -> {
                    snippets.add(padding + rest);
                    rest = "";
                }
            }
        }
        return snippets;
    }

    @Override
    public boolean onlyDeclares(String source) throws Throwable {
        return JavaSyntax.check(split(source));
    }

    private String errorAt(Snippet snippet, long offset, String message) {
        int line = lineAt(snippet.source(), offset);
        return fileNames.get(snippet.id()) + ":" + line + ": error: " + message;
    }

    private String errorsOf(Snippet snippet) {
        String errors = shell.diagnostics(snippet).filter(Diag::isError)
            .map(problem -> errorAt(snippet, problem.getPosition(), problem.getMessage(null)))
            .collect(Collectors.joining("\n"));
        if (!errors.isEmpty() || !(snippet instanceof DeclarationSnippet waiting)) return errors;

        String missing = shell.unresolvedDependencies(waiting).collect(Collectors.joining(", "));
        String word = missing.replaceFirst("^\\w+ ([\\w$]+).*", "$1");
        var use = Pattern.compile("\\b" + Pattern.quote(word) + "\\b").matcher(snippet.source());
        int offset = use.find() ? use.start() : snippet.source().length();
        return errorAt(snippet, offset, "cannot find symbol: " + missing);
    }

    /** A frame's line is one of the class that JShell wraps snippets in. Its own mapping errs. */
    @Override
    public StackTraceElement locate(StackTraceElement frame) {
        for (Snippet snippet : shell.snippets().toList()) {
            if (shell.status(snippet) == Status.REJECTED) continue;
            var wrapper = shell.sourceCodeAnalysis().wrapper(snippet);
            String source = snippet.source(), wrapped = wrapper.wrapped();
            String type = wrapper.fullClassName();
            if (!(frame.getClassName() + "$").startsWith(type + "$")) continue;
            for (int i = 0, line = 1; i < wrapped.length(); i++) {
                if (wrapped.charAt(i) == '\n') line++;
                if (line != frame.getLineNumber() || wrapped.charAt(i) <= ' ') continue;
                int offset = wrapper.wrappedToSourcePosition(i);
                if (offset < 0 || !source.regionMatches(offset, wrapped, i, LIKENESS)) continue;
                String owner = frame.getClassName().substring(type.length()).replaceFirst("^.", "");
                return new StackTraceElement(owner.isEmpty() ? "session" : owner,
                    frame.getMethodName(), fileNames.get(snippet.id()), lineAt(source, offset));
            }
        }
        return frame;
    }

    /** `int a, b;` makes several snippets. Returns the event of the last. */
    private SnippetEvent evaluateSnippet(String source, String name) throws Throwable {
        SnippetEvent last = null;
        for (SnippetEvent event : shell.eval(source)) {
            if (event.causeSnippet() != null) continue;
            fileNames.put(event.snippet().id(), name);
            if (event.exception() instanceof UnresolvedReferenceException missing)
                throw new Rejected(errorsOf(missing.getSnippet()));
            if (event.exception() != null) throw thrown;
            if (event.status() == Status.REJECTED) throw new Rejected(errorsOf(event.snippet()));
            last = event;
        }
        return last;
    }

    /** JShell puts each class inside one of its own, which an import cannot reach into. */
    private void refuseMemberImport(String source, String name) throws Rejected {
        var found = MEMBER_IMPORT.matcher(source);
        if (!found.find() || shell.types().noneMatch(type -> type.name().equals(found.group(1))))
            return;
        throw new Rejected(name + ":" + lineAt(source, found.start(1)) + ": error: a session cannot "
            + "import members of its own classes; write " + found.group(1) + ".NAME at each use");
    }

    private static String callOfMain(Snippet snippet) {
        if (snippet instanceof TypeDeclSnippet type && MAIN.matcher(type.source()).find())
            return type.name() + ".main(new String[0]);";
        if (snippet instanceof MethodSnippet method && method.name().equals("main"))
            return method.parameterTypes().isEmpty() ? "main();" : "main(new String[0]);";
        return null;
    }

    @Override
    public String evaluate(String source, String name, boolean callMain) throws Throwable {
        List<Snippet> snippets = new ArrayList<>();
        String value = null;
        for (String text : split(source)) {
            refuseMemberImport(text, name);
            SnippetEvent event = evaluateSnippet(text, name);
            if (event == null) continue;
            snippets.add(event.snippet());
            boolean isExpression = EXPRESSIONS.contains(event.snippet().subKind());
            value = isExpression && !"null".equals(event.value()) ? event.value() : null;
        }

        String main = snippets.stream().map(JavaDriver::callOfMain).filter(call -> call != null)
            .findFirst().orElse(null);
        if (!callMain || main == null) return value;
        // JShell lets a declaration wait for what it lacks. A program must be whole.
        for (Snippet snippet : snippets) {
            Status status = shell.status(snippet);
            if (status.isActive() && status != Status.VALID) throw new Rejected(errorsOf(snippet));
        }
        evaluateSnippet(main, "main");
        return null;
    }
}
