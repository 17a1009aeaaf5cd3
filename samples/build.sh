#!/usr/bin/env bash
# Rebuilds the samples' code objects and listings from kernels/*.s with LLVM 22.
# Set LLVM_MC, LD_LLD and LLVM_OBJDUMP if the tools have other names.
# Afterwards, rewrite the traces: UPDATE_SAMPLES=1 cargo test --test samples
set -euo pipefail

mc=${LLVM_MC:-llvm-mc-22}
lld=${LD_LLD:-ld.lld-22}
objdump=${LLVM_OBJDUMP:-llvm-objdump-22}

cd "$(dirname "$0")/kernels"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# The linker would otherwise sign each file with its own version.
echo 'SECTIONS { /DISCARD/ : { *(.comment) } } INSERT AFTER .text;' > "$scratch/unsigned.ld"

# Reduces a disassembly to rows of address, text and source line, with "name:" before each function.
listing() {
    awk -v OFS='\t' '
        /^[0-9a-f]+ <.*>:$/ { print substr($2, 2, length($2) - 3) ":" }
        /^; .*:[0-9]+$/ { sub(/^; (.*\/)?/, ""); source = OFS $0 }
        /^\t.*\/\/ [0-9A-F]+:/ {
            split($0, halves, " *// 0*")
            sub(/^\t/, "", halves[1])
            sub(/:.*/, "", halves[2])
            print tolower(halves[2]), halves[1] source
        }'
}

# build SAMPLE SOURCE PID GPU FEATURES [ASSEMBLER OPTION...]
build() {
    local sample=$1 source=$2 pid=$3 gpu=$4 features=$5
    shift 5
    local object=../$sample/host/${pid}_${gpu}_code_object_id_2.out
    mkdir -p "../$sample/host"
    "$mc" -triple=amdgcn-amd-amdhsa -mcpu="$gpu" -mattr="$features" -dwarf-version=4 -filetype=obj "$@" \
        "$source" -o "$scratch/kernel.o"
    "$lld" -shared -T "$scratch/unsigned.ld" "$scratch/kernel.o" -o "$object"
    chmod -x "$object"
    "$objdump" -d -l --mattr="$features" "$object" | listing > "$sample.lst"
}

build gemm gemm.s 4100 gfx950 +wavefrontsize64 --defsym PREFETCH=0
build gemm-prefetch gemm.s 4200 gfx950 +wavefrontsize64 --defsym PREFETCH=1
build gfx950 gfx950.s 4300 gfx950 +wavefrontsize64
build gfx10 gfx10.s 4400 gfx1030 +wavefrontsize64
build gfx11 gfx11.s 4500 gfx1100 +wavefrontsize32
build gfx12 gfx12.s 4600 gfx1201 +wavefrontsize32
build mi400 mi400.s 4700 gfx1250 +wavefrontsize32
