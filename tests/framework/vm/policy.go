//go:build linux

package vm

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const modulesDir = "usr/share/selinux/targeted"

// The file that only an image with NewFileType has, and its SELinux type.
const (
	NewTypeFile = "/usr/share/vm/of-a-new-type"
	NewType     = "vm_new_type_t"
)

//go:embed new_type.cil
var ownModules embed.FS

// policies name the modules that each compiled policy has beside Fedora's. No domain is made permissive.
var policies = map[string][]string{"usual": nil, "new-type": {"new_type.cil"}}

// compilePolicies returns a folder in which each of the policies is a tree with /etc/selinux.
func (b builder) compilePolicies(ctx context.Context, root string) (string, error) {
	inputs, err := fingerprint(os.DirFS(b.Policy), ownModules)
	if err != nil {
		return "", err
	}
	return b.cached("policy", []string{root, inputs}, func(dir string) error {
		fedoras := os.DirFS(filepath.Join(b.Policy, modulesDir))
		modules, err := fs.Glob(fedoras, "*.pp")
		if err := errors.Join(err, os.CopyFS(dir, fedoras), os.CopyFS(dir, ownModules)); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		for name, own := range policies {
			semodule := append([]string{"semodule", "--noreload", "--store=targeted", "--path=" + work + "/" + name, "--install"}, modules...)
			group.Go(func() error {
				return run(ctx,
					[]string{"mkdir", "--parents", filepath.Join(dir, name, "var/lib/selinux")},
					overlay(b.Policy+"/etc", filepath.Join(dir, name, "etc")),
					inRoot(root, dir, append(semodule, own...)...),
				)
			})
		}
		return group.Wait()
	})
}
