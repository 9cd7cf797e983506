#include "textflag.h"

TEXT ·PrefetchInOrder(SB), NOSPLIT, $0-16
	MOVQ       read+0(FP), CX
	MOVQ       write+8(FP), AX
	LFENCE
	PREFETCHT0 (CX)
	BYTE       $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	RET

// A locked instruction is as strong as MFENCE for ordinary memory, and quicker.
TEXT ·Fence(SB), NOSPLIT, $0-0
	LOCK
	ORL $0, -8(SP)
	RET

TEXT ·prefetchWrite(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX

line:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ $64, AX
	SUBQ $64, CX
	JG   line
	RET

TEXT ·prefetchRead(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, CX
	JG         line
	RET

TEXT ·StoreFence(SB), NOSPLIT, $0-0
	SFENCE
	RET

TEXT ·copyLines(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), AX
	MOVQ src+8(FP), CX
	MOVQ lines+16(FP), DX

line:
	VMOVDQU  (CX), Y0
	VMOVNTDQ Y0, (AX)
	VMOVDQU  32(CX), Y0
	VMOVNTDQ Y0, 32(AX)
	ADDQ     $64, CX
	ADDQ     $64, AX
	DECQ     DX
	JNZ      line
	VZEROUPPER
	RET
