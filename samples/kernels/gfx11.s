; Multiplies half-precision tiles through LDS, and calls a function for the activation.
; Arguments: the input, the output, the number of tiles, the lanes that add a bias.

	.include "common.inc"

	begin_kernel wmma_sigmoid
	s_clause 0x1
	s_load_b128 s[4:7], s[0:1], 0x0
	s_load_b64 s[8:9], s[0:1], 0x10
	v_lshlrev_b32 v1, 5, v0
	.irp i, 24, 26, 28, 30, 32, 34, 36, 38
	v_dual_mov_b32 v[\i], 0 :: v_dual_mov_b32 v[\i+1], 0
	.endr
	s_delay_alu instid0(VALU_DEP_4)
	v_xor_b32 v2, 0x400, v1
	v_mov_b32 v3, v1
	s_waitcnt lgkmcnt(0)
.Ltile:
	s_clause 0x1
	global_load_b128 v[8:11], v3, s[4:5]
	global_load_b128 v[12:15], v3, s[4:5] offset:16
	v_add_nc_u32 v3, 0x1000, v3
	s_barrier
	s_waitcnt vmcnt(1)
	ds_store_b128 v1, v[8:11]
	s_waitcnt vmcnt(0)
	ds_store_b128 v1, v[12:15] offset:16
	s_waitcnt lgkmcnt(0)
	s_barrier
	ds_load_b128 v[16:19], v2
	ds_load_b128 v[20:23], v2 offset:16
	s_sub_i32 s8, s8, 1
	s_delay_alu instid0(SALU_CYCLE_1)
	s_cmp_gt_i32 s8, 0
	s_waitcnt lgkmcnt(0)
	v_wmma_f32_16x16x16_f16 v[24:31], v[8:15], v[16:23], v[24:31]
	v_wmma_f32_16x16x16_f16 v[32:39], v[16:23], v[8:15], v[32:39]
	s_cbranch_scc1 .Ltile

	s_bfm_b32 exec_lo, s9, 0                ; with no lanes, the load and the sum are skipped
	global_load_b32 v4, v1, s[6:7]
	s_waitcnt vmcnt(0)
	v_add_f32 v24, v24, v4
	s_mov_b32 exec_lo, -1

	s_getpc_b64 s[10:11]
.Lbase:
	s_add_u32 s10, s10, sigmoid - .Lbase
	s_addc_u32 s11, s11, 0
	s_swappc_b64 s[30:31], s[10:11]
	global_store_b32 v1, v24, s[6:7]
	s_waitcnt_vscnt null, 0x0
	s_nop 0
	s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
	s_endpgm
	end_function wmma_sigmoid

	begin_function sigmoid
	v_mul_f32 v24, 0xbfb8aa3b, v24
	s_delay_alu instid0(VALU_DEP_1)
	v_exp_f32 v24, v24
	s_waitcnt_depctr 0xfff
	v_add_f32 v24, 1.0, v24
	s_delay_alu instid0(VALU_DEP_1)
	v_rcp_f32 v24, v24
	s_setpc_b64 s[30:31]
	end_function sigmoid

	describe_kernel wmma_sigmoid, 32, 128, 40, 32, 4096, ".amdhsa_wavefront_size32 1"
