#include "agent/code/language.h"

#define QUICK_GRACE_MS 3000

/* A compiler is left to finish the snippet that it has begun. */
#define JVM_GRACE_MS 20000

#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OWN(driver, ...) COMMAND(__VA_ARGS__), driver, false, .grace_ms = QUICK_GRACE_MS
#define NODE                                                                                       \
    COMMAND("node", "--expose-internals"), "node/driver.cjs", true, .grace_ms = QUICK_GRACE_MS
#define JVM COMMAND("sh"), "jvm/start", true, true, .grace_ms = JVM_GRACE_MS

static const struct language languages[] = {
    {"python", "Python", ".py", OWN("python.py", "python3"), .memory = 32 * MIB},
    {"javascript", "JavaScript", ".js", NODE, .memory = 32 * MIB},
    {"typescript", "TypeScript", ".ts", NODE, .memory = 80 * MIB},
    {"ruby", "Ruby", ".rb", OWN("ruby.rb", "ruby"), .memory = 24 * MIB},
    {"bash", "Bash", ".sh", OWN("bash.sh", "bash"), .memory = 8 * MIB},
    {"zsh", "Zsh", ".zsh", OWN("zsh.zsh", "zsh", "-f"), .memory = 8 * MIB},
    {"fish", "Fish", ".fish", OWN("fish.fish", "fish", "--no-config"), .memory = 8 * MIB},
    {"java", "Java", ".java", JVM, .memory = 128 * MIB},
    {"clojure", "Clojure", ".clj", JVM, .memory = 96 * MIB},
    {"kotlin", "Kotlin", ".kt", JVM, .memory = 256 * MIB},
    {"groovy", "Groovy", ".groovy", JVM, .memory = 112 * MIB},
    {"scala", "Scala", ".scala", JVM, .memory = 208 * MIB},
};

const struct language *language_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
        if (streq(languages[i].name, name))
            return &languages[i];
    return NULL;
}
