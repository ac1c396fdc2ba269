package agent

import (
	"context"
	"errors"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostexec"
)

// selinuxModes are by grep's status: the file holds 1, holds 0, or does not exist.
var selinuxModes = map[int]v1alpha1.SELinuxMode{0: v1alpha1.SELinuxEnforcing, 1: v1alpha1.SELinuxPermissive, 2: v1alpha1.SELinuxDisabled}

// observeSELinux needs no output file, so it works where SELinux denies those.
// failure is how the last command went.
func (a *Agent) observeSELinux(ctx context.Context, facts *decide.Facts, failure error) {
	refusal, refused := errors.AsType[*hostexec.Error](failure)
	unstarted := refused && refusal.Unstarted()
	if a.view.selinux == "" || unstarted {
		if status, err := a.bootc.Commands.Check(ctx, "grep", "-qs", "1", "/sys/fs/selinux/enforce"); err == nil {
			a.view.selinux = selinuxModes[status]
		}
	}
	facts.SELinux = a.view.selinux
	facts.Denied = unstarted && facts.SELinux == v1alpha1.SELinuxEnforcing
}
