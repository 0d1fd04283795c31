package berth;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * For compilers whose REPL has one scope and knows no packages. A saved module's declarations are
 * entered into that scope, and `package` lines and imports from those packages are left out.
 */
public abstract class ReplDriver extends Driver {
    private static final String COMMENTS = "(?:\\s|//.*+|/\\*(?s:.*?)\\*/)*+";
    private static final String LITERAL =
        "\"\"\"(?s:.*?)\"\"\"|\"(?:[^\"\\\\\\n]++|\\\\.)*+\"|'\\\\?\"'";
    private static final Pattern PACKAGE =
        Pattern.compile("\\A(" + COMMENTS + ")package +(?!object )([\\w.]++) *+;?+(?![:{])");

    private final Map<String, Set<String>> packages = new HashMap<>(); // and what each declares
    private final Modules modules = new Modules(this);

    /** Parses the code, and says whether it has only declarations and imports. */
    public abstract boolean onlyDeclares(String source) throws Throwable;

    /** If `callMain` is set and the code declares an entry point, that runs too. */
    public abstract String evaluate(String source, String name, boolean callMain) throws Throwable;

    /** Several files as one. */
    public String join(List<String> sources) {
        return String.join("\n", sources);
    }

    private String withoutPackages(String source, boolean remember) {
        var declaration = PACKAGE.matcher(source);
        if (declaration.find()) {
            if (remember)
                packages.computeIfAbsent(declaration.group(2), name -> new HashSet<>())
                    .addAll(Modules.declaredIn(source));
            source = declaration.group(1) + source.substring(declaration.end());
        }
        for (String name : packages.keySet()) {
            String prefix = "(?m)^[ \\t]*import +" + Pattern.quote(name) + "\\.";
            source = source.replaceAll(prefix + "(\\w+|\\*|\\{[\\w, ]*}) *(;|$)", "");
            source = withShortNames(source, name);
        }
        return source;
    }

    /** Turns `shop.Price` into `Price`, except in a string. */
    private String withShortNames(String source, String name) {
        var fullName = Pattern.compile(
            LITERAL + "|(?<![\\w.])" + Pattern.quote(name) + "\\.([A-Z]\\w*+)");
        return fullName.matcher(source).replaceAll(found ->
            packages.get(name).contains(found.group(1)) ? "$1" : "$0");
    }

    @Override
    public final void check(String source) throws Throwable {
        onlyDeclares(withoutPackages(source, false));
    }

    @Override
    public final String run(String source, String name) throws Throwable {
        String code = withoutPackages(source, true);
        boolean isProgram = onlyDeclares(code);
        try {
            boolean hasRun = modules.beginRun(source);
            String value = hasRun ? null : evaluate(code, name, isProgram);
            modules.describeMissing(source, false).forEach(System.err::println);
            if (isProgram) modules.retryRejected();
            return value;
        } catch (Rejected rejected) {
            modules.noteRejected(source, rejected.getMessage());
            throw new Rejected(rejected.getMessage() + "\n"
                + String.join("\n", modules.describeMissing(source, true)));
        }
    }

    @Override
    public final void saved(Path file) throws Throwable {
        if (!Files.isRegularFile(file)) return;
        String source = Files.readString(file);
        withoutPackages(source, true);
        modules.add(file, source);
    }

    @Override
    public final void prepare(Path next) throws Throwable {
        modules.loadBefore(next);
    }

    final boolean isModule(String source) throws Throwable {
        try {
            return onlyDeclares(withoutPackages(source, false));
        } catch (Invalid invalid) {
            return false;
        }
    }

    final void load(List<String> sources, String name, boolean callMain) throws Throwable {
        var codes = sources.stream().map(source -> withoutPackages(source, false)).toList();
        evaluate(codes.size() == 1 ? codes.get(0) : join(codes), name, callMain);
    }

    public static int lineAt(String source, long offset) {
        return 1 + (int) source.chars().limit(Math.max(offset, 0)).filter(c -> c == '\n').count();
    }
}
