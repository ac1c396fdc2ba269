//go:build !linux

package apiserver

import "syscall"

// DieWithParent can do no more here than leave the child in our process group,
// where Ctrl-C reaches it.
func DieWithParent() *syscall.SysProcAttr { return nil }
