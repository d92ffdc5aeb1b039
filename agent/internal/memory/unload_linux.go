package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Unload has the kernel take back the whole pages of zeros, which must hold nothing else. They
// read the same afterwards, and take memory again only when they are written to.
func Unload(zeros []byte) {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(zeros))) % uintptr(page))
	if whole := (len(zeros) - skip) / page * page; whole > 0 {
		_ = unix.Madvise(zeros[skip:skip+whole], unix.MADV_DONTNEED) // After a failure they merely stay.
	}
}
