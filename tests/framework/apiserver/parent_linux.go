package apiserver

import "syscall"

// DieWithParent makes the kernel end a child with the thread that started it.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
