#include "textflag.h"

TEXT ·Settle(SB), NOSPLIT, $0-0
	LFENCE
	RET

// A locked instruction is as strong as MFENCE for ordinary memory, and quicker.
TEXT ·Fence(SB), NOSPLIT, $0-0
	LOCK
	ORL $0, -8(SP)
	RET

TEXT ·Own(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX

line:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, AX
	SUBQ $64, CX
	JG   line
	RET

TEXT ·Fetch(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, CX
	JG         line
	RET
