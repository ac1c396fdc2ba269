//go:build linux

package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"bootlace/tests/framework/lab"
)

// Inputs are the two installed trees that Debian does not carry.
type Inputs struct {
	// Bootc is laid out as a bootc package is, built for Debian testing.
	Bootc string
	// Policy has Fedora's targeted policy as modules, container-selinux's among them.
	Policy string
}

// programs are what the rig needs on PATH beside the lab's, each with its Debian package.
var programs = [][2]string{{qemu, "qemu-system-x86"}, {"bwrap", "bubblewrap"}, {"mkfs.ext4", "e2fsprogs"}, {"mmdebstrap", "mmdebstrap"}}

func (in Inputs) check() error {
	if os.Geteuid() != 0 || runtime.GOARCH != "amd64" {
		return errors.New("the virtual machines need root, on amd64")
	}
	var errs []error
	for _, need := range programs {
		if _, err := exec.LookPath(need[0]); err != nil {
			errs = append(errs, fmt.Errorf("the virtual machines need %s on PATH, from the Debian package %s", need[0], need[1]))
		}
	}
	for _, need := range []struct{ variable, tree, file string }{
		{"BOOTC", in.Bootc, "usr/bin/bootc"},
		{"BOOTC", in.Bootc, "usr/lib/systemd/system/" + updateTimer},
		{"SELINUX_POLICY", in.Policy, modulesDir + "/base.pp"},
		{"SELINUX_POLICY", in.Policy, modulesDir + "/container.pp"},
		{"SELINUX_POLICY", in.Policy, "etc/selinux/targeted/contexts/files/file_contexts.subs_dist"},
		{"SELINUX_POLICY", in.Policy, "usr/share/containers/selinux/contexts"},
	} {
		if _, err := os.Stat(filepath.Join(need.tree, need.file)); need.tree == "" || err != nil {
			errs = append(errs, fmt.Errorf("%s=%q must be a folder that has %s: see docs/development/vms.md", need.variable, need.tree, need.file))
		}
	}
	return errors.Join(errs...)
}

// Rig is an installed disk, and the images that can follow it.
type Rig struct {
	policy, system string
	base           v1.Image

	mu sync.Mutex
	// pushed has each image by its version, which is how a guest names it.
	pushed map[string]Image
}

// Prepare builds what is not in the cache.
func Prepare(ctx context.Context, in Inputs, progress io.Writer) (*Rig, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	b := builder{Inputs: in, progress: progress}
	root, err := b.debianRoot(ctx)
	if err != nil {
		return nil, err
	}
	r := &Rig{pushed: map[string]Image{}}
	if r.policy, err = b.compilePolicies(ctx, root); err != nil {
		return nil, err
	}
	if r.system, err = b.installSystem(ctx, root, r.policy); err != nil {
		return nil, err
	}
	return r, r.loadBase()
}

// Nodes is the option that gives a lab that many machines.
func (r *Rig) Nodes(count int) lab.Option { return lab.OnVirtualMachines(count, r.newMachine) }
