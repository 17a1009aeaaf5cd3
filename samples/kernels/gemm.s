; The kernel of gemm.hip for gfx950. With PREFETCH=1, each tile is loaded during the iteration before its own.
;
;   s[4:5], s[6:7], s[8:9]   a, b, c          v1          offset of this thread's part of a tile
;   s10, s11                 n, k             v2          where that goes in LDS
;   s13, s14                 k0, kk           v3, v4      where this lane reads tile_a and tile_b
;   v[16:47]                 next_a, next_b   v[48:79]    part_a, part_b
;   v[80:143]                sum

	.include "common.inc"
	.file 1 "gemm.hip"

.set PITCH, 144
.set TILE_B, 128 * PITCH
.set K_LOOP, 1 << 2
.set LOAD_TILE, 2 << 2
.set MMA, 3 << 2
.set STORE_TILE, 4 << 2

.macro line number
	.loc 1 \number
.endm

.macro marker value
	s_mov_b32 m0, \value
	s_nop 0
	s_ttracedata
.endm

.macro load_tiles line_a, line_b
	line \line_a
	.irp i, 0, 1, 2, 3
	global_load_dwordx4 v[16+4*\i:19+4*\i], v1, s[4:5] offset:16*\i
	.endr
	line \line_b
	.irp i, 0, 1, 2, 3
	global_load_dwordx4 v[32+4*\i:35+4*\i], v1, s[6:7] offset:16*\i
	.endr
	v_add_u32 v1, 128, v1
.endm

.macro multiply_row i
	s_waitcnt lgkmcnt(3-\i)
	.irp j, 0, 1, 2, 3
	.set SUM, 80 + 16*\i + 4*\j
	v_mfma_f32_16x16x32_bf16 v[SUM:SUM+3], v[64+4*\j:67+4*\j], v[48+4*\i:51+4*\i], v[SUM:SUM+3]
	.endr
.endm

.macro convert block
	v_cvt_pk_bf16_f32 v[16+2*(\block)], v[80+4*(\block)], v[81+4*(\block)]
	v_cvt_pk_bf16_f32 v[17+2*(\block)], v[82+4*(\block)], v[83+4*(\block)]
.endm

.macro store_row i
	.irp j, 0, 1, 2, 3
	.if 4*\i + \j < 15
	convert 4*\i+\j
	.endif
	global_store_dwordx2 v1, v[16+8*\i+2*\j:17+8*\i+2*\j], s[8:9] offset:32*\j
	.endr
	.if \i < 3
	v_add_u32 v1, s15, v1
	.endif
.endm

	begin_kernel gemm_bf16
	line 8
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	s_load_dwordx4 s[8:11], s[0:1], 0x10
	line 11
	v_lshrrev_b32 v5, 1, v0
	v_and_b32 v6, 1, v0
	v_lshlrev_b32 v6, 6, v6
	s_movk_i32 s16, PITCH
	v_mad_u32_u24 v2, v5, s16, v6
	line 15
	v_lshrrev_b32 v7, 6, v0
	line 16
	v_and_b32 v8, 15, v0
	v_bfe_u32 v9, v0, 4, 2
	line 15
	v_readfirstlane_b32 s12, v7
	s_nop 7                                 ; too long: reading s12 needs only two wait states
	line 17
	v_lshrrev_b32_e64 v10, 1, s12
	v_and_b32_e64 v11, 1, s12
	v_lshl_or_b32 v10, v10, 6, v8
	v_lshl_or_b32 v12, v11, 6, v8
	v_lshlrev_b32 v13, 4, v9
	v_mad_u32_u24 v3, v10, s16, v13
	v_mad_u32_u24 v4, v12, s16, v13
	line 12
	s_waitcnt lgkmcnt(0)
	s_lshl_b32 s15, s11, 1
	v_mad_u32_u24 v1, v5, s15, v6
	s_lshl_b32 s15, s11, 8
	s_mul_i32 s16, s3, s15
	s_add_u32 s4, s4, s16
	s_addc_u32 s5, s5, 0
	line 13
	s_mul_i32 s16, s2, s15
	s_add_u32 s6, s6, s16
	s_addc_u32 s7, s7, 0
.if PREFETCH
	load_tiles 20, 20
.endif
	line 21
	.set SUM, 80
	.rept 32
	v_mov_b64 v[SUM:SUM+1], 0
	.set SUM, SUM + 2
	.endr
	line 23
	marker K_LOOP|ENTER
	line 24
	s_mov_b32 s13, 0

.Lk_loop:
	line 25
	marker LOAD_TILE|ENTER
.if !PREFETCH
	load_tiles 27, 28
.endif
	line 30
	s_barrier
	line 31
	s_waitcnt vmcnt(4)
	.irp i, 0, 1, 2, 3
	ds_write_b128 v2, v[16+4*\i:19+4*\i] offset:16*\i
	.endr
	line 32
	s_waitcnt vmcnt(0)
	.irp i, 0, 1, 2, 3
	ds_write_b128 v2, v[32+4*\i:35+4*\i] offset:TILE_B+16*\i
	.endr
	line 24
	s_add_i32 s13, s13, 64
.if PREFETCH
	line 33
	s_cmp_lt_i32 s13, s11
	s_cbranch_scc0 .Lloaded
	load_tiles 34, 35
.Lloaded:
.endif
	line 37
	s_waitcnt lgkmcnt(0)
	s_barrier
	line 40
	marker MMA|ENTER|EXIT
	line 41
	s_mov_b32 s14, 0

.Lmma_loop:
	line 43
	v_add_u32 v6, s14, v4
	v_add_u32 v5, s14, v3
	.irp j, 0, 1, 2, 3
	ds_read_b128 v[64+4*\j:67+4*\j], v6 offset:TILE_B+16*PITCH*\j
	.endr
	line 44
	.irp i, 0, 1, 2, 3
	ds_read_b128 v[48+4*\i:51+4*\i], v5 offset:16*PITCH*\i
	.endr
	line 41
	s_add_i32 s14, s14, 64
	s_cmp_lt_i32 s14, 128
	line 47
	multiply_row 0
	multiply_row 1
	multiply_row 2
	multiply_row 3
	line 41
	s_cbranch_scc1 .Lmma_loop

	line 49
	marker EXIT
	line 24
	s_cmp_lt_i32 s13, s11
	s_cbranch_scc1 .Lk_loop

	line 57
	s_nop 1                                 ; needed: the last of eight wait states after the last MFMA
	convert 15
	line 53
	marker STORE_TILE|ENTER|EXIT
	line 54
	v_lshl_add_u32 v10, s3, 7, v10
	v_lshlrev_b32 v9, 2, v9
	v_lshl_or_b32 v9, v11, 6, v9
	v_lshl_add_u32 v9, s2, 7, v9
	v_mad_u32_u24 v1, v10, s10, v9
	v_lshlrev_b32 v1, 1, v1
	s_lshl_b32 s15, s10, 5
	line 57
	store_row 0
	store_row 1
	store_row 2
	store_row 3
	line 58
	marker EXIT
	line 59
	s_endpgm
.Lend:
	end_function gemm_bf16

	describe_kernel gemm_bf16, 64, 256, 144, 17, 36864, ".amdhsa_accum_offset 144"

	.section .sqtt_funcmap,"",@progbits
	.ascii "K:gemm_bf16\n"
	.ascii "W:64\n"
	.ascii "U:1:k loop@gemm.hip:23\n"
	.ascii "U:2:load tile@gemm.hip:25\n"
	.ascii "U:3:mma@gemm.hip:40\n"
	.ascii "U:4:store tile@gemm.hip:53\n"

; Readers find the line table through a compilation unit, which the assembler does not write.
	.section .debug_abbrev,"",@progbits
	.byte 1, 0x11, 0                        ; abbreviation 1: a compilation unit with no children
	.byte 0x03, 0x08                        ; its name, as a string
	.byte 0x10, 0x17                        ; its line table, as an offset
	.byte 0x11, 0x01                        ; its first address
	.byte 0x12, 0x06                        ; its length, in 4 bytes
	.byte 0, 0, 0

	.section .debug_info,"",@progbits
	.long .Lunit_end - .Lunit
.Lunit:
	.short 4                                ; DWARF version
	.long 0                                 ; offset of the abbreviations
	.byte 8                                 ; size of an address
	.byte 1
	.asciz "gemm.hip"
	.long 0
	.quad gemm_bf16
	.long .Lend - gemm_bf16
.Lunit_end:
