package berth;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import sun.misc.Signal;

/** What the JVM languages' drivers share. The protocol is described in agent/code/interpreter.h. */
public abstract class Driver {
    private static final int RECHECK_MS = 50;
    private static final int GENTLE_TRIES = 4;
    private static final int CAUSES_MAX = 16;
    private static final int FRAMES_MAX = 40;
    private static final String PLUMBING =
        "(org.codehaus.groovy|groovy.lang|jdk.internal.reflect|java.lang.reflect)\\..*";

    /** Code that does not parse. */
    public static final class Invalid extends Exception {
        final int line;

        public Invalid(int line, String message) {
            super(message.strip().lines().findFirst().orElse("invalid syntax"));
            this.line = line;
        }
    }

    /** A failure whose message is all that there is to show. */
    public static final class Rejected extends Exception {
        public Rejected(String message) {
            super(message);
        }
    }

    private static final class Timeout extends Error {}

    private final Thread worker = Thread.currentThread();
    private final Object stopping = new Object();
    private final AtomicLong finished = new AtomicLong();
    private final Set<Path> savedFiles = new HashSet<>();
    private volatile boolean running, interrupted;

    /** The user's names for files that a compiler needed to have named otherwise. */
    public final Map<String, String> fileNames = new HashMap<>();

    /** Parses, and runs nothing. */
    public abstract void check(String source) throws Throwable;

    /** Returns the text of the last expression's value, or null. */
    public abstract String run(String source, String name) throws Throwable;

    /** Makes a file that was saved available to later code. */
    public abstract void saved(Path file) throws Throwable;

    /** Follows the last of those. `next` is the filename of the code that is about to run. */
    public void prepare(Path next) throws Throwable {}

    /** The file, and if it was saved before, those that lead to it by mentioning its name. */
    public final List<Path> withUsers(Path file) throws IOException {
        List<Path> found = new ArrayList<>(List.of(file));
        if (savedFiles.add(file)) return found;
        for (int i = 0; i < found.size(); i++) {
            String stem = found.get(i).getFileName().toString().replaceFirst("\\.\\w+$", "");
            var mention = Pattern.compile("\\b" + Pattern.quote(stem.replace('_', '-')) + "\\b");
            for (Path other : savedFiles) {
                if (found.contains(other) || !Files.isRegularFile(other)) continue;
                String text = new String(Files.readAllBytes(other)).replace('_', '-');
                if (mention.matcher(text).find()) found.add(other);
            }
        }
        return found;
    }

    /** JVMTI's StopThread, from stop.c. Thread.stop, which did the same, is gone since Java 20. */
    private static native void stop(Thread thread, Throwable reason);

    /**
     * The user's classes are those that neither the JDK nor the class path provides. Clojure's
     * driver counts too, since it runs the user's lazy sequences as it prints them.
     */
    private static boolean isUsers(StackTraceElement frame) {
        return frame.getClassName().startsWith("berth.driver$")
            || frame.getModuleName() == null && !"app".equals(frame.getClassLoaderName());
    }

    private static boolean isInUsersCode(Thread thread) {
        return Arrays.stream(thread.getStackTrace()).anyMatch(Driver::isUsers);
    }

    /** A compiler that is stopped half-way is of no more use, so this waits until it is done. */
    private void interrupt(boolean canStop) {
        long call = finished.get();
        interrupted = running;
        for (int tries = 0; interrupted && finished.get() == call; ) {
            synchronized (stopping) {
                if (running && finished.get() == call && isInUsersCode(worker)) {
                    if (tries++ < GENTLE_TRIES || !canStop) worker.interrupt();
                    else stop(worker, new Timeout());
                }
                try {
                    stopping.wait(RECHECK_MS);
                } catch (InterruptedException e) {
                    return;
                }
            }
        }
    }

    /** As a program would, a call waits for the threads that it started; but not for idle pools. */
    private void awaitThreads(Set<Thread> earlier) throws InterruptedException {
        for (Thread thread : Thread.getAllStackTraces().keySet()) {
            if (thread.isDaemon() || earlier.contains(thread)) continue;
            do thread.join(RECHECK_MS);
            while (!interrupted && isInUsersCode(thread));
        }
    }

    /** The frame as the user would know it. */
    public StackTraceElement locate(StackTraceElement frame) {
        String file = fileNames.getOrDefault(frame.getFileName(), frame.getFileName());
        return new StackTraceElement(
            frame.getClassName(), frame.getMethodName(), file, frame.getLineNumber());
    }

    /** Leaves out the frames below the user's first. */
    private void report(Throwable error) {
        if (error instanceof Rejected) error.getMessage().lines().forEach(System.err::println);
        if (error instanceof Rejected || error instanceof Timeout) return;
        var causes = Stream.iterate(error, Objects::nonNull, Throwable::getCause).limit(CAUSES_MAX);
        int leftOut = 0;
        for (Throwable cause : causes.toList()) {
            StackTraceElement[] frames = cause.getStackTrace();
            int end = frames.length;
            while (end > 0 && !isUsers(frames[end - 1])) end--;
            var wanted = Arrays.stream(frames, 0, end > 0 ? end : frames.length)
                .filter(frame -> !frame.getClassName().matches(PLUMBING)).toList();
            leftOut += Math.max(wanted.size() - FRAMES_MAX, 0);
            cause.setStackTrace(wanted.stream()
                .limit(FRAMES_MAX).map(this::locate).toArray(StackTraceElement[]::new));
        }
        error.printStackTrace();
        if (leftOut > 0) System.err.println("\t... " + leftOut + " frames are not shown");
    }

    private void runFile(Path file) throws Throwable {
        Set<Thread> earlier = Thread.getAllStackTraces().keySet();
        String value = run(Files.readString(file), file.getFileName().toString());
        if (value != null) System.out.println(value);
        awaitThreads(earlier);
    }

    private void handle(String verb, String argument) throws Throwable {
        running = true;
        try {
            switch (verb) {
                case "run" -> runFile(Path.of(argument));
                case "check" -> check(Files.readString(Path.of(argument)));
                case "saved" -> saved(Path.of(argument));
                case "prepare" -> prepare(Path.of(argument));
                default -> {} // a JVM cannot change its own PATH
            }
        } finally {
            synchronized (stopping) {
                running = interrupted = false;
                finished.incrementAndGet();
                Thread.interrupted();
            }
        }
    }

    /** Runs `warmUp` first, so that loading the compiler is not charged to the user's first call. */
    public final void serve(String warmUp) throws Throwable {
        run(warmUp, "warm-up");

        String library = System.getProperty("berth.stop", "");
        if (!library.isEmpty()) System.load(library);
        Signal.handle(new Signal("INT"), signal -> interrupt(!library.isEmpty()));
        serveRequests();
        System.exit(0);
    }

    private void serveRequests() throws IOException {
        var requests = Files.newBufferedReader(Path.of("/dev/fd/3"));
        var replies = new PrintStream(new FileOutputStream("/dev/fd/4"), true, "UTF-8");
        replies.println("done 0");
        for (String request; (request = requests.readLine()) != null; ) {
            String[] words = request.split(" ", 2);
            int status = 0;
            try {
                handle(words[0], words[1]);
            } catch (Invalid invalid) {
                replies.println("invalid " + invalid.line + " " + invalid.getMessage());
                if (!words[0].equals("check"))
                    System.err.printf("%s:%d: syntax error: %s%n",
                        Path.of(words[1]).getFileName(), invalid.line, invalid.getMessage());
                status = 1;
            } catch (Throwable error) {
                report(error);
                status = 1;
            }
            System.out.flush();
            System.err.flush();
            replies.println("done " + status);
        }
    }
}
