EXTENSION = windowing
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" windowing.control)

MODULE_big = windowing
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c)))
DATA = $(wildcard sql/windowing--*.sql)

# Export only what SQL and the postmaster call, as PGXS does from 16 on.
PG_CPPFLAGS = -Isrc -DPGDLLEXPORT='__attribute__((visibility("default")))'
PG_CFLAGS = -fvisibility=hidden

REGRESS = $(basename $(notdir $(sort $(wildcard test/sql/*.sql))))
REGRESS_OPTS = --inputdir=test --load-extension=windowing
ISOLATION = $(basename $(notdir $(sort $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test --outputdir=. --load-extension=windowing

# Nothing here gains from being inlined by the JIT compiler, which would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
export PG_CONFIG

# These targets install PostgreSQL if it is missing, so they cannot depend on PGXS.
SELF_CONTAINED = demo shell test soak bench lint format dist
ifeq ($(filter $(SELF_CONTAINED),$(MAKECMDGOALS)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's development files are missing: install postgresql-server-dev-NN, or set PG_CONFIG)
endif
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h src/*/*/*.h)
endif

.PHONY: $(SELF_CONTAINED)

demo:
	@tools/packages build
	@tools/sandbox tools/demo

shell:
	@tools/packages build
	@tools/sandbox sh -c 'psql -Xqc "CREATE EXTENSION windowing" && exec psql'

test:
	@tools/packages test
	@tools/sandbox test/run $(TESTS)

soak:
	@tools/packages test
	@SOAK=1 tools/sandbox test/run $(or $(TESTS),faults endurance model_restore composite living citus_faults citus_queries)

bench:
	@tools/packages test
	@bench/run $(BENCH)

lint:
	@tools/packages lint
	@tools/lint

format:
	clang-format -i $(wildcard src/*.[ch] src/*/*.[ch] src/*/*/*.[ch])

dist:
	git archive --format=zip --prefix=windowing-$(VERSION)/ --output=windowing-$(VERSION).zip HEAD
