#!/usr/bin/env bash
# Fills corpus/ with first inputs for each target, made from the samples.
set -euo pipefail

cd "$(dirname "$0")"
mkdir -p corpus/{stream,pickle,disassembly,markers,convert}

# The samples' listings have no marker names, which are in their code objects.
markers='"sqtt_funcmap":[[2,1,"U","tile"],[2,2,"F","_Z1fv","a.hip:1"],[2,3,"P","loaded"]],'
markers+='"sqtt_funcmap_payloads":[[2,3,1]],'

# Pieces of a pickle: a short string, the start of an event, and the start of a file as 4096 bytes.
text() { printf '\x8c%b%s' "\\x$(printf %x ${#1})" "$1"; }
event() { printf 'ctinygrad\nProfile%sEvent\n)\x81}(' "$1" && text device && text AMD; }
blob() { printf 'B\0\x10\0\0' && dd if="$1" bs=4096 count=1 conv=sync 2> /dev/null; }

for sample in gemm gfx950 gfx10 gfx11 gfx12 mi400; do
    streams=(../samples/"$sample"/host/*.att)
    objects=(../samples/"$sample"/host/*.out)
    listings=(../samples/"$sample"/ui_output_*/code.json)
    stream=${streams[0]} object=${objects[0]} listing=${listings[0]}

    head -c 8192 "$stream" > "corpus/stream/$sample"

    cp "$listing" "corpus/disassembly/$sample.json"
    "${LLVM_OBJDUMP:-llvm-objdump-22}" -d "$object" | tr -s ' ' > "corpus/disassembly/$sample.txt"

    {
        printf ']('
        event Device && text props && printf '}' && text gfx_target_version && printf 'J\xb0\xad\1\0sub'
        event Program && text name && text add && text tag && printf 'K\1' && text base && printf 'M\0\1'
        text lib && printf 'C\4\x7fELFub'
        event SQTT && text se && printf 'K\0' && text kern && printf 'K\1' && text exec_tag && printf 'K\2'
        text blob && blob "$stream" && printf 'ube.'
    } > "corpus/pickle/$sample"

    # The settings, in hexadecimal, are those of src/case.rs.
    for settings in 08-00 0e-03 c1-01; do
        {
            printf '%b\x20\x60' "\\x${settings/-/\\x}"
            sed "1s/{/{$markers/" "$listing"
            printf NEXT && head -c 8192 "$stream"
            printf NEXT && head -c 800 "$stream"
        } > "corpus/convert/$sample-$settings"
    done
done

{
    printf 'K:kernel\nU:1:tile\nF:2:_Z3addIiEvT_j@a.hip:3\nP:3:loaded\nR:3:extra_payload_count=1\n'
    printf 'M:shader_clock_bits=0\n\xff\6\0\0\0\x0a\0\0\0\x0c\0\0\0\7\0\0\0\1\0\0\0'
} > corpus/markers/table
