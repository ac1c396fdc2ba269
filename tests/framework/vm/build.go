//go:build linux

package vm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"bootlace/hack/tools"
)

// work is where a command in a root finds the folder that is being filled.
const work = "/run/work"

type builder struct {
	Inputs
	progress io.Writer
}

// cached returns a folder that fill has made from the same inputs. It removes those made from others.
func (b builder) cached(name string, inputs []string, fill func(dir string) error) (string, error) {
	key := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	return tools.Cached(fmt.Sprintf("vm-disks/%s/%x", name, key[:6]), func(dir string) error {
		fmt.Fprintf(b.progress, "Building the machines' %s, once, in %s\n", name, dir)
		outdated, _ := filepath.Glob(filepath.Dir(dir) + "/????????????") // fails only for a malformed pattern
		for _, other := range outdated {
			if err := os.RemoveAll(other); err != nil {
				return err
			}
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		return fill(dir)
	})
}

// fingerprint stands for the names and contents of the trees' files.
func fingerprint(trees ...fs.FS) (string, error) {
	hash := sha256.New()
	for _, tree := range trees {
		err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := fs.ReadFile(tree, path)
			fmt.Fprintf(hash, "%q %x\n", path, sha256.Sum256(content))
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// inRoot returns a command that runs in a root, with no network, and with dir at work.
func inRoot(root, dir string, argv ...string) []string {
	return slices.Concat([]string{
		"bwrap", "--die-with-parent", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--cap-add", "ALL",
		"--bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run", "--bind", dir, work, "--chdir", work,
		// ostree would make each deployment immutable, and so the cache hard to delete.
		"--clearenv", "--setenv", "PATH", "/usr/sbin:/usr/bin", "--setenv", "OSTREE_SYSROOT_DEBUG", "mutable-deployments",
	}, argv)
}

// run runs the commands in turn, until one fails.
func run(ctx context.Context, commands ...[]string) error {
	for _, argv := range commands {
		if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%.1000s: %w\n%s", strings.Join(argv, " "), err, output)
		}
	}
	return nil
}

// overlay returns the command that copies a tree's files over another's, which may be hard links.
func overlay(from, onto string) []string {
	return []string{"cp", "--archive", "--remove-destination", "--no-target-directory", from, onto}
}

func writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, mode)
}

func symlink(target, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Symlink(target, path)
}

// only returns the one path that matches.
func only(pattern string) (string, error) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) != 1 {
		return "", fmt.Errorf("%s matches %d paths, not one", pattern, len(paths))
	}
	return paths[0], nil
}
