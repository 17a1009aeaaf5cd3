; Multiplies half-precision tiles through LDS with split barriers, and calls a function for the activation.
; Arguments: the input, the output, the number of tiles, the lanes that add a bias.

	.include "common.inc"

.set TILE, 1 << 2
.set SIGMOID, 2 << 2
.set LOADED, 3 << 2

	begin_kernel wmma_sigmoid
	s_clause 0x1
	s_load_b128 s[4:7], s[0:1], 0x0
	s_load_b64 s[8:9], s[0:1], 0x10
	v_lshlrev_b32 v1, 4, v0
	.irp i, 16, 18, 20, 22, 24, 26, 28, 30
	v_dual_mov_b32 v[\i], 0 :: v_dual_mov_b32 v[\i+1], 0
	.endr
	s_delay_alu instid0(VALU_DEP_4)
	v_xor_b32 v2, 0x200, v1
	v_mov_b32 v3, v1
	s_wait_kmcnt 0x0
.Ltile:
	s_ttracedata_imm TILE|ENTER
	s_barrier_signal -1
	global_load_b128 v[8:11], v3, s[4:5]
	v_add_nc_u32 v3, 0x800, v3
	s_barrier_wait -1                       ; followed by other waits, so only counting tells if it has a token
	s_wait_loadcnt 0x0
	s_ttracedata_imm LOADED
	ds_store_b128 v1, v[8:11]
	s_wait_dscnt 0x0
	s_barrier_signal -1
	s_barrier_wait -1
	ds_load_b128 v[12:15], v2
	s_sub_co_i32 s8, s8, 1
	s_wait_alu 0xfffe
	s_cmp_gt_i32 s8, 0
	s_wait_loadcnt_dscnt 0x0
	v_wmma_f32_16x16x16_f16 v[16:23], v[8:11], v[12:15], v[16:23]
	v_wmma_f32_16x16x16_f16 v[24:31], v[12:15], v[8:11], v[24:31]
	s_ttracedata_imm EXIT
	s_cbranch_scc1 .Ltile

	s_bfm_b32 exec_lo, s9, 0                ; with no lanes, the load and the sum are skipped
	global_load_b32 v4, v1, s[6:7]
	s_wait_loadcnt 0x0
	v_add_f32 v16, v16, v4
	s_mov_b32 exec_lo, -1

	s_getpc_b64 s[10:11]
.Lbase:
	s_add_co_u32 s10, s10, sigmoid - .Lbase
	s_add_co_ci_u32 s11, s11, 0
	s_wait_alu 0xfffe
	s_swappc_b64 s[30:31], s[10:11]
	global_store_b32 v1, v16, s[6:7]
	s_wait_storecnt 0x0
	s_endpgm
	end_function wmma_sigmoid

	begin_function sigmoid
	s_ttracedata_imm SIGMOID|ENTER
	v_mul_f32 v16, 0xbfb8aa3b, v16
	s_delay_alu instid0(VALU_DEP_1)
	v_exp_f32 v16, v16
	s_delay_alu instid0(TRANS32_DEP_1)
	v_add_f32 v16, 1.0, v16
	s_delay_alu instid0(VALU_DEP_1)
	v_rcp_f32 v16, v16
	s_ttracedata_imm EXIT
	s_setpc_b64 s[30:31]
	end_function sigmoid

	describe_kernel wmma_sigmoid, 32, 128, 32, 32, 2048, ".amdhsa_wavefront_size32 1"

	.section .sqtt_funcmap,"",@progbits
	.ascii "K:wmma_sigmoid\n"
	.ascii "W:32\n"
	.ascii "U:1:tile\n"
	.ascii "F:2:sigmoid\n"
	.ascii "P:3:loaded\n"
