package labinit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersion1CgroupsStayWithinTheCallers(t *testing.T) {
	const own = "4:rdma:/\n3:cpu,cpuacct:/job\n2:cpuset:/\n1:name=systemd:/user.slice\n0::/user.slice\n"
	const mounts = `tmpfs /sys/fs/cgroup tmpfs ro,mode=755 0 0
cgroup /sys/fs/cgroup/cpuset cgroup rw,cpuset 0 0
cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0
cgroup /sys/fs/cgroup/systemd cgroup rw,xattr,name=systemd 0 0
cgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0
`
	cgroups := chooseCgroups(own, mounts)

	assert.Equal(t, Cgroups{
		{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/job/bootlace-lab"},
		{"/sys/fs/cgroup/cpuset", "cpuset", "/sys/fs/cgroup/cpuset/bootlace-lab"},
		{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/user.slice/bootlace-lab"},
		{"/sys/fs/cgroup/unified", "", "/sys/fs/cgroup/unified/bootlace-lab"},
	}, cgroups)
	assert.False(t, cgroups.Unified())
}

func TestVersion2CgroupIsAtTheTop(t *testing.T) {
	cgroups := chooseCgroups("0::/user.slice/session-3.scope\n", "cgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n")

	assert.Equal(t, Cgroups{{"/sys/fs/cgroup", "", "/sys/fs/cgroup/bootlace-lab"}}, cgroups)
	assert.True(t, cgroups.Unified())
}
