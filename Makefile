# `make help` lists the targets. SANITIZE=1 builds with ASan and UBSan, into build/asan.

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

ifdef LIBFUZZER
OUT := build/fuzz
override CC := clang
# Unlike gcc, clang does not define this macro. Warnings are left to gcc.
MODE_FLAGS := $(SANITIZERS) -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__ -w
FUZZ_DRIVER := libfuzzer
else ifdef SANITIZE
OUT := build/asan
MODE_FLAGS := $(SANITIZERS)
FUZZ_DRIVER := replay
# Linked as shared libraries, the two runtimes disagree on where reports go.
MODE_LIBS := -static-libasan -static-libubsan $(OUT)/obj/tests/sanitizer.o
else
OUT := $(if $(UBSAN),build/ubsan,build)
MODE_FLAGS := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	$(if $(UBSAN),-fsanitize=undefined -fno-sanitize-recover=all)
# libevent has helpers that need NSS, which a static program lacks. The filter calls none of them.
NEEDS_NSS := getaddrinfo freeaddrinfo gai_strerror getprotobyname getprotobynumber getservbyname
INIT_LINKAGE := -static-pie $(NEEDS_NSS:%=-Wl,--defsym=%=abort)
endif

# Before Debian 13, llhttp is packaged only as source, by node-llhttp.
HAS_LLHTTP := $(shell pkg-config --exists libllhttp 2>/dev/null && echo yes)
LLHTTP_SOURCE := /usr/share/llhttp
LLHTTP_INCLUDE := $(if $(HAS_LLHTTP),,-isystem /usr/share/include/llhttp -isystem /usr/share/include)
LLHTTP_OBJECTS := $(if $(HAS_LLHTTP),,$(patsubst %,$(OUT)/obj/llhttp/%.o,api http llhttp))

INIT_PACKAGES := libcap libseccomp
AGENT_PACKAGES := libcjson nettle libevent_core libarchive vterm libpcre2-8 zlib
PICTURE_PACKAGES := libcjson libpng libjpeg libgif libwebpdemux libwebp libexif
CONTROLLER_PACKAGES := libcjson nettle libevent_core libmicrohttpd libcurl sqlite3 libarchive \
	libzstd openssl libseccomp zlib $(if $(HAS_LLHTTP),libllhttp)
TEST_PACKAGES := cmocka
PACKAGES := $(INIT_PACKAGES) $(AGENT_PACKAGES) $(PICTURE_PACKAGES) $(CONTROLLER_PACKAGES) \
	$(TEST_PACKAGES)

# The image's build stage has only the packages of init and the agent, so each is asked for alone.
INCLUDES := $(sort $(foreach p,$(sort $(PACKAGES)),$(shell pkg-config --cflags $(p) 2>/dev/null)))
libs = $(shell pkg-config --libs $(1))

# A shared library takes memory whole, used or not, and libarchive would bring libxml2 and ICU along.
AGENT_LIBS = -lcjson -Wl,-Bstatic $(call libs,$(filter-out libcjson,$(AGENT_PACKAGES))) -Wl,-Bdynamic
FILTER_LIBS = $(call libs,libevent_core) -lresolv
COPIER_LIBS = $(call libs,libcjson) -l:libarchive.a -l:libseccomp.a -l:libz.a

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(if $(CI)$(WERROR),-Werror)
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. $(INCLUDES:-I%=-isystem %)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(MODE_FLAGS) -g -fPIE -fstack-clash-protection \
	-ffunction-sections -fdata-sections $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(MODE_FLAGS) $(MODE_LIBS) -Wl,--gc-sections,--as-needed,-z,relro,-z,now $(LDFLAGS)

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(OUT)/obj/%.o,$(call sources,$(1)))
PROGRAMS := $(OUT)/berth-outer $(OUT)/berth-init $(OUT)/berth-agent $(OUT)/berth-picture \
	$(OUT)/berth-filter $(OUT)/berth-copier $(if $(wildcard controller/main.c),$(OUT)/berth)

.PHONY: all bundle image up down test test-core test-boundary test-upgrade test-vm test-kubernetes \
	test-features test-slow test-clients test-install test-platforms soak fuzz bench lint tidy format docs install uninstall deb clean help
all: $(PROGRAMS) $(OUT)/lib.a ## Build berth and the programs of a workstation into build/
	@:

$(OUT)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(OUT)/obj/controller/features/secrets/%.o: LANGUAGE += $(LLHTTP_INCLUDE)
$(OUT)/obj/tests/fuzz/injector.o: LANGUAGE += $(LLHTTP_INCLUDE)
build/tidy/%.ok: LANGUAGE += $(LLHTTP_INCLUDE)
$(OUT)/obj/llhttp/%.o: $(LLHTTP_SOURCE)/%.c
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) $(LLHTTP_INCLUDE) -w -c -o $@ $<

# Each folder is an archive, so that a program or a unit test links only what it uses.
$(OUT)/lib.a: $(call objects,lib) | $(filter %.o,$(MODE_LIBS))
$(OUT)/static.a: $(call objects,lib/base lib/disk lib/linux lib/protocol/control.c lib/protocol/fence.c) \
	| $(filter %.o,$(MODE_LIBS))
$(OUT)/filter.a: $(call objects,init/filter lib/dns lib/io)
$(OUT)/init.a: $(filter-out $(OUT)/obj/init/filter/%,$(call objects,init))
$(OUT)/agent.a: $(call objects,agent)
$(OUT)/controller.a: $(call objects,controller) $(LLHTTP_OBJECTS)
$(OUT)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $(filter-out %/main.o,$^)

INIT := $(call objects,$(wildcard init/*.c) init/outer init/helpers) $(OUT)/static.a
INIT_LIBS = -Wl,--wrap=__libc_start_main $(call libs,--static $(INIT_PACKAGES))
$(OUT)/berth-init: $(INIT)
	@echo "  LINK  $@"
	@$(LINK) $(INIT_LINKAGE) -o $@ $^ $(INIT_LIBS)

# These must be static, which ASan cannot be, so the tests have them with UBSan alone.
ifdef INIT_LINKAGE
$(OUT)/berth-outer: $(OUT)/berth-init
	@ln -f $< $@
$(OUT)/berth-filter: $(OUT)/obj/init/filter/main.o $(OUT)/filter.a $(OUT)/static.a
	@echo "  LINK  $@"
	@$(LINK) $(INIT_LINKAGE) -o $@ $^ $(FILTER_LIBS)
else
$(OUT)/berth-filter: $(shell find init/filter lib/base lib/dns lib/io lib/linux lib/protocol -type f) \
		| $(OUT)/berth-outer
	@$(MAKE) SANITIZE= UBSAN=1 build/ubsan/berth-filter
	@cp build/ubsan/berth-filter $@
$(OUT)/berth-outer: $(OUT)/berth-init
	@$(MAKE) SANITIZE= UBSAN=1 build/ubsan/berth-outer
	@cp build/ubsan/berth-outer $@
endif

$(OUT)/berth-agent: $(OUT)/obj/agent/main.o $(OUT)/agent.a $(OUT)/lib.a
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $^ $(AGENT_LIBS)

$(OUT)/berth-picture: $(OUT)/obj/agent/picture/main.o $(OUT)/agent.a $(OUT)/lib.a
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $^ $(call libs,$(PICTURE_PACKAGES)) -lm

$(OUT)/berth-copier: $(OUT)/obj/init/copier/main.o $(OUT)/init.a $(OUT)/lib.a
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $^ $(COPIER_LIBS)

# The controller lists the agent's tools with no workstation running, from the agent's own table.
$(OUT)/agent-tools.json: $(OUT)/berth-agent
	@$(EMULATOR) $< tools >$@
$(OUT)/obj/controller/serve/agent_tools.o: $(OUT)/agent-tools.json
$(OUT)/obj/controller/serve/agent_tools.o: private CPPFLAGS += -Wa,-I$(OUT)

# The other files that are embedded.
$(OUT)/obj/controller/cli/ssh.o: controller/cli/sshd.sh
$(OUT)/obj/controller/features/run/assistant.o: $(wildcard controller/features/run/assistants/*)
$(OUT)/obj/controller/features/run/launch.o: $(addprefix controller/features/run/,launch.sh settings.cjs)

# And the dashboard's. XTERM is a folder laid out as libjs-xterm 5 is.
XTERM_FILE := addons/fit/xterm-addon-fit.js
XTERM ?= $(if $(wildcard /usr/share/javascript/xterm/$(XTERM_FILE)),/usr/share/javascript/xterm,build/xterm)
build/xterm/$(XTERM_FILE):
	@tools/xterm build/xterm
$(OUT)/obj/controller/features/dashboard/files.o: $(XTERM)/$(XTERM_FILE) \
	$(wildcard controller/features/dashboard/page/*)
$(OUT)/obj/controller/features/dashboard/files.o: private CPPFLAGS += -Wa,-I$(XTERM) \
	-Wa,-Icontroller/features/dashboard/page

$(OUT)/berth: $(OUT)/obj/controller/main.o $(OUT)/controller.a $(OUT)/lib.a
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $^ $(call libs,$(CONTROLLER_PACKAGES))

# The controller with no features, and none of their code.
CORE := $(filter-out $(OUT)/obj/controller/features%,$(call objects,controller))
$(OUT)/core/berth: $(CORE) $(OUT)/obj/tests/core/no_features.o $(OUT)/lib.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $^ $(call libs,$(CONTROLLER_PACKAGES))

# The bundle runs on any Linux image: what is not static uses the loader and libraries beside it.
# DT_RPATH, unlike DT_RUNPATH, also covers the libraries' own needs and outranks LD_LIBRARY_PATH.
BUNDLED := -pie -Wl,--dynamic-linker=/opt/berth/lib/ld.so,--disable-new-dtags,-rpath=/opt/berth/lib
BUNDLE_PROGRAMS := $(filter-out %/berth,$(PROGRAMS))
DRIVERS := $(shell find image/drivers 2>/dev/null)

bundle: $(OUT)/bundle.stamp ## Build build/bundle, the self-contained /opt/berth of a workstation
	@:
$(OUT)/bundle.stamp: $(BUNDLE_PROGRAMS:$(OUT)/%=$(OUT)/bundled/%) $(DRIVERS) tools/bundle
	@echo "  PACK  $(OUT)/bundle"
	@tools/bundle $(OUT)/bundle $(filter $(OUT)/%,$^)
	@touch $@

$(OUT)/bundled/berth-init: $(INIT)
	@mkdir -p $(@D)
	@$(LINK) $(or $(INIT_LINKAGE),$(BUNDLED)) -o $@ $^ $(INIT_LIBS)

$(OUT)/bundled/berth-outer $(OUT)/bundled/berth-filter: $(OUT)/bundled/%: $(OUT)/%
	@install -D $< $@

$(OUT)/bundled/berth-agent: $(OUT)/obj/agent/main.o $(OUT)/agent.a $(OUT)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $(BUNDLED) -o $@ $^ $(AGENT_LIBS)

$(OUT)/bundled/berth-picture: $(OUT)/obj/agent/picture/main.o $(OUT)/agent.a $(OUT)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $(BUNDLED) -o $@ $^ $(call libs,$(PICTURE_PACKAGES)) -lm

$(OUT)/bundled/berth-copier: $(OUT)/obj/init/copier/main.o $(OUT)/init.a $(OUT)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $(BUNDLED) -o $@ $^ $(COPIER_LIBS)

# tests/unit/FOLDER/NAME.c tests a module of FOLDER.
.SECONDEXPANSION:
$(OUT)/tests/unit/%: $(OUT)/obj/tests/unit/%.o $(OUT)/$$(*D).a $(OUT)/lib.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -pie -o $@ $(filter %.o,$^) $(filter %.a,$^) $(call libs,$(PACKAGES))
$(OUT)/tests/unit/controller/lifecycle: $(OUT)/obj/tests/unit/controller/support/fake_backend.o
$(OUT)/tests/unit/controller/limits: $(patsubst %,$(OUT)/obj/init/filter/%.o,client_hello place request)

# A fuzz target is linked to libFuzzer, or else to a program that replays its seeds.
FUZZ_SUPPORT := $(patsubst %,$(OUT)/obj/tests/fuzz/support/%.o,fuzz $(FUZZ_DRIVER))
$(OUT)/tests/fuzz/%: $(OUT)/obj/tests/fuzz/%.o $(FUZZ_SUPPORT) $(OUT)/controller.a $(OUT)/agent.a \
		$(OUT)/filter.a $(OUT)/init.a $(OUT)/lib.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) $(if $(LIBFUZZER),-fsanitize=fuzzer) -pie -o $@ $^ $(call libs,$(PACKAGES))

image: ## Build the image berth-workstation (TARGET=slim or sandbox: berth-slim, berth-sandbox)
	@tools/image $(or $(TARGET),workstation) --tag berth-$(or $(TARGET),workstation)

PREFIX := /usr/local
install: ## Install berth, its manual and the image's sources (PREFIX=/usr/local, DESTDIR)
	@tools/install '$(PREFIX)' '$(DESTDIR)'

uninstall: ## Remove what `make install` put there, and keep the work
	@tools/install --remove '$(PREFIX)' '$(DESTDIR)'

deb: ## Build a Debian package into build/
	@tools/deb

up: ## Set up this machine, start Berth and show it at work
	@tools/up

down: ## Stop what `make up` started, and keep the work
	@tools/up --down

test: ## Run the unit and end-to-end tests (T=WORD: the files whose path has WORD)
	@tools/test $(or $(T),tests/unit tests/fuzz tests/e2e)

test-core: ## Build the controller with no features, and run the core's tests on that
	@tools/test --core

test-boundary: ## Test the profiles, the fence, the disk's limits and the lasting system
	@tools/test tests/boundary

test-features: ## Test undo, copies, allow-lists, secrets, folders, ssh, clients and the dashboard
	@tools/test tests/features

test-slow: ## Test the JVM languages, make up and Compose, and run a short soak
	@tools/test tests/slow

test-upgrade: ## Open what the last release stored, and use the workstations that it started
	@tools/test tests/upgrade

test-vm: ## Run the tests that need an emulated machine
	@tools/test tests/vm

test-kubernetes: ## Run the back-end contract and more on a real cluster of one node
	@tools/test tests/kubernetes

test-clients: ## Have Claude Code, Codex and Gemini CLI do a task, against a scripted model
	@tools/test tests/clients

test-install: ## Install Berth on a clean machine, in a container, and use it there
	@tools/test tests/install

test-platforms: ## Try btrfs, XFS, rootless Docker and arm64, in emulated machines
	@tools/test tests/platforms

soak: ## Kill Berth's parts 10,000 times while it works (S="--seed 7 --kills 1000")
	@tools/test --soak $(S)

fuzz: ## Fuzz each parser for ten minutes (T=WORD: only those; FOR=N: for N seconds; QUIET=N)
	@tools/fuzz $(if $(FOR),--seconds $(FOR)) $(if $(QUIET),--quiet $(QUIET)) $(T)

bench: ## Measure release builds (B=WORD is passed to the benchmark)
	@tools/test --bench $(B)

lint: ## Check format and lint all C, shell, JavaScript and Python
	@tools/lint

format: ## Rewrite C and JavaScript in the project's format
	@tools/lint --fix

docs: $(OUT)/berth ## Regenerate the references in docs/
	@node tools/reference.js $<

# A stamp for each file that passed, so that clang-tidy looks only at what changed.
tidy: $(patsubst %.c,build/tidy/%.ok,$(call sources,lib init agent controller tests tools))
	@:
build/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@echo "  TIDY  $<"
	@clang-tidy --quiet $< -- $(LANGUAGE) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@$(CC) $(LANGUAGE) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@touch $@

clean: ## Remove build/
	rm -rf build

help: ## Show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 17

-include $(shell find $(OUT)/obj build/tidy -name '*.d' 2>/dev/null)
