; What every sample kernel needs around its instructions.

.macro begin_kernel name
	.text
	.globl \name
	.protected \name
	.p2align 8
	begin_function \name
.endm

.macro begin_function name
	.type \name,@function
\name:
.endm

.macro end_function name
	.size \name, . - \name
.endm

; The descriptor and the metadata of a kernel with workgroups of four waves, which gets the address of its
; 32 bytes of arguments in s[0:1]. The setting is one more line of the descriptor.
.macro describe_kernel name, lanes, threads, vgprs, sgprs, lds, setting
	.rodata
	.p2align 6
	.amdhsa_kernel \name
		.amdhsa_group_segment_fixed_size \lds
		.amdhsa_kernarg_size 32
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_system_sgpr_workgroup_id_y 1
		.amdhsa_next_free_vgpr \vgprs
		.amdhsa_next_free_sgpr \sgprs
		\setting
	.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: \name
    .symbol: \name\().kd
    .kernarg_segment_size: 32
    .kernarg_segment_align: 8
    .group_segment_fixed_size: \lds
    .private_segment_fixed_size: 0
    .wavefront_size: \lanes
    .max_flat_workgroup_size: \threads
    .sgpr_count: \sgprs
    .vgpr_count: \vgprs
.end_amdgpu_metadata
.endm

; A marker's value is its id times 4 plus these. A point has neither.
.set EXIT, 1
.set ENTER, 2
