package berth;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * The saved modules of a ReplDriver. Whatever order they were saved in, each is loaded after those
 * that it uses, and again when one of those changes. Modules that use each other load as one.
 */
final class Modules {
    private static final int MISSING_SHOWN_MAX = 5;
    private static final Pattern WORD = Pattern.compile("([\\p{L}_$][\\p{L}\\d_$]*+)");

    /**
     * One that is not indented, though `package` and imports may share its line. Its name may follow
     * type parameters and a receiver.
     */
    private static final Pattern DECLARATION = Pattern.compile(
        "(?m)^(?:(?:package|import) [^;\\n]*+; *+)*+(?:@?\\w++(?:\\([^)\\n]*+\\))? ++){0,8}"
        + "(?:class|interface|enum|record|object|trait|fun|def|val|var|type|typealias|given)"
        + " ++(?:<.*?> *+)?(?:[\\w<>?, ]++\\.)?" + WORD);

    private enum State {
        WAITING,
        LOADED,
        REJECTED, // by the compiler, perhaps for lack of something that is yet to come
        UNUSABLE,
    }

    private static final class Module {
        final Path file;
        final String source;
        final Set<String> declared, words;
        State state = State.WAITING;
        String problem;
        boolean replacesLoaded;

        Module(Path file, String source) {
            this.file = file;
            this.source = source;
            declared = declaredIn(source);
            words = namesIn(source, WORD);
        }

        /** Judged by names alone, so it errs towards yes. */
        boolean uses(Module other) {
            return other.declared.stream()
                .anyMatch(name -> words.contains(name) && !declared.contains(name));
        }

        void fail(State how, String why) {
            state = how;
            problem = why;
        }
    }

    private final ReplDriver driver;
    private final Map<Path, Module> all = new LinkedHashMap<>();

    Modules(ReplDriver driver) {
        this.driver = driver;
    }

    private static Set<String> namesIn(String source, Pattern pattern) {
        return pattern.matcher(source).results()
            .map(found -> found.group(1)).collect(Collectors.toSet());
    }

    static Set<String> declaredIn(String source) {
        return namesIn(source, DECLARATION);
    }

    private List<Module> those(State state) {
        return all.values().stream().filter(module -> module.state == state).toList();
    }

    /** `first`, and all in that state to which a chain of links leads from it. */
    private List<Module> reach(Module first, State state, BiPredicate<Module, Module> link) {
        List<Module> reached = new ArrayList<>(List.of(first));
        for (int i = 0; i < reached.size(); i++)
            for (Module next : those(state))
                if (link.test(reached.get(i), next) && !reached.contains(next)) reached.add(next);
        return reached;
    }

    private List<Module> needs(Module module) {
        return reach(module, State.WAITING, Module::uses);
    }

    void add(Path file, String source) {
        Module earlier = all.get(file), module = new Module(file, source);
        if (earlier != null && earlier.source.equals(source)) return;
        if (earlier != null) {
            module.replacesLoaded = earlier.state == State.LOADED || earlier.replacesLoaded;
            for (Module user : reach(earlier, State.LOADED, (used, by) -> by.uses(used)))
                user.state = State.WAITING;
        }
        all.put(file, module);
        retryRejected();
    }

    void retryRejected() {
        for (Module module : those(State.REJECTED)) module.state = State.WAITING;
    }

    /** Returns false if the module is in no cycle, or if that does not compile as one. */
    private boolean loadWithCycle(Module module, boolean callMain) throws Throwable {
        List<Module> cycle = new ArrayList<>();
        List<String> sources = new ArrayList<>();
        for (Module other : needs(module))
            if (needs(other).contains(module) && driver.isModule(other.source)) {
                cycle.add(other);
                sources.add(other.source);
            }
        if (cycle.size() < 2 || cycle.get(0) != module) return false;
        for (Module member : cycle) member.state = State.LOADED;
        try {
            driver.load(sources, module.file.getFileName().toString(), callMain);
            return true;
        } catch (Driver.Rejected rejected) {
            for (Module member : cycle) member.state = State.WAITING;
            return false;
        }
    }

    /** A script is not a module: to load it would be to run it again. */
    private void load(Module module) {
        try {
            if (!driver.isModule(module.source)) {
                driver.check(module.source);
                module.fail(State.UNUSABLE, "it has a top-level statement; move it into a function");
            } else if (!loadWithCycle(module, false)) {
                driver.load(List.of(module.source), module.file.getFileName().toString(), false);
                module.state = State.LOADED;
            }
        } catch (Driver.Rejected rejected) {
            module.fail(State.REJECTED, rejected.getMessage().lines().findFirst().orElse(""));
        } catch (Driver.Invalid invalid) {
            module.fail(State.UNUSABLE, "line " + invalid.line + ": " + invalid.getMessage());
        } catch (Throwable thrown) {
            module.fail(State.UNUSABLE, "it threw " + thrown);
        }
    }

    /** Leaves out the module that is about to be run, and those that need it. */
    private void loadWaiting(Predicate<Module> isNext) {
        for (int loaded = -1; loaded != those(State.LOADED).size(); ) {
            if (loaded >= 0) retryRejected();
            loaded = those(State.LOADED).size();
            var ready = those(State.WAITING).stream().map(this::needs)
                .filter(needs -> needs.stream().noneMatch(isNext))
                .sorted(Comparator.comparing(List::size)).map(needs -> needs.get(0)).toList();
            for (Module module : ready) if (module.state == State.WAITING) load(module);
        }
    }

    void loadBefore(Path next) {
        loadWaiting(module -> module.file.equals(next));
    }

    /**
     * Loads what `source` may use. If it is a module itself, it counts as loaded from here on.
     * Returns true if it has been run already, together with modules that it needs and that need it.
     */
    boolean beginRun(String source) throws Throwable {
        loadWaiting(module -> module.source.equals(source));
        for (Module module : all.values()) {
            if (!module.source.equals(source)) continue;
            if (module.state == State.WAITING && loadWithCycle(module, true)) return true;
            module.state = State.LOADED;
        }
        return false;
    }

    void noteRejected(String source, String why) {
        for (Module module : all.values())
            if (module.source.equals(source))
                module.fail(State.REJECTED, why.lines().findFirst().orElse(""));
    }

    /**
     * A line for each module that is not loaded, first those that `source` names. Unless it failed
     * to compile, that matters only where it is given an earlier version instead.
     */
    List<String> describeMissing(String source, boolean failed) {
        if (all.isEmpty()) return List.of();
        Module code = new Module(null, source);
        var needed = all.values().stream()
            .filter(module -> module.state == State.REJECTED || module.state == State.UNUSABLE)
            .filter(module -> !module.source.equals(source))
            .filter(module -> failed || (module.replacesLoaded && code.uses(module)))
            .sorted(Comparator.comparing(module -> !code.uses(module))).toList();
        List<String> lines = needed.stream().limit(MISSING_SHOWN_MAX)
            .map(module -> module.file + " is saved but not loaded: " + module.problem)
            .collect(Collectors.toList());
        if (needed.size() > lines.size())
            lines.add((needed.size() - lines.size()) + " more saved files are not loaded.");
        return lines;
    }
}
