// Package vm gives the lab nodes that are virtual machines: GRUB, a kernel, ostree,
// bootc, systemd, containerd and a kubelet, with SELinux enforcing.
package vm
