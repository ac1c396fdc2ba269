// Package lab runs a real three-node cluster on one Linux machine, as root, in
// namespaces of its own: etcd and the Kubernetes control plane, registries, and
// nodes that run systemd, containerd and a kubelet, and really reboot. Only bootc
// is a fake.
package lab
