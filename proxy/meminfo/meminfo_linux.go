package meminfo

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Of returns the zero Info if the kernel does not tell.
func Of(fd uintptr) Info {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return Info{}
	}
	// What is reserved ahead is signed, and is below zero for a moment now and then.
	reserved := max(0, int64(int32(info[unix.SK_MEMINFO_FWD_ALLOC])))
	return Info{
		Held:    int64(info[unix.SK_MEMINFO_RMEM_ALLOC]) + int64(info[unix.SK_MEMINFO_WMEM_QUEUED]) + reserved,
		Dropped: int64(info[unix.SK_MEMINFO_DROPS]),
	}
}
