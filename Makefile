# The directory of this file, for builds outside it.
PROJECT := $(dir $(firstword $(MAKEFILE_LIST)))
project_files = $(patsubst $(PROJECT)%,%,$(sort $(wildcard $(addprefix $(PROJECT),$(1)))))

EXTENSION = windowing
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(PROJECT)windowing.control)

MODULE_big = windowing
SOURCES = $(call project_files,src/*.c src/*/*.c)
HEADER_FILES = $(call project_files,src/*.h src/*/*.h)
OBJS = $(SOURCES:.c=.o)
DATA = $(call project_files,sql/windowing--*.sql)

# Export only what SQL and the postmaster call, as PGXS does from 16 on.
PG_CPPFLAGS = -I$(PROJECT)src -DPGDLLEXPORT='__attribute__((visibility("default")))'
PG_CFLAGS = -fvisibility=hidden

REGRESS = $(basename $(notdir $(call project_files,test/sql/*.sql)))
REGRESS_OPTS = --inputdir=test --load-extension=windowing
ISOLATION = $(basename $(notdir $(call project_files,test/specs/*.spec)))
ISOLATION_OPTS = --inputdir=test --load-extension=windowing

# Nothing here gains from being inlined by the JIT compiler, which would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(HEADER_FILES)

ifneq ($(PROJECT),./)
.PHONY: directories
$(OBJS): | directories
directories:
	@mkdir -p $(sort $(dir $(OBJS)))
endif
