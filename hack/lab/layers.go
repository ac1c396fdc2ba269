//go:build linux

package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"golang.org/x/sync/errgroup"

	"bootlace/hack/image"
	"bootlace/hack/lab/keeper"
	"bootlace/hack/standin"
)

// files are templates of what each node has on top of Debian, filled from nodeFacts.
//
//go:embed files
var files embed.FS

type nodeFacts struct {
	keeper.Node
	Release                          standin.Release
	MachineID, Mark, DNS, PauseImage string
	Chaos                            bool
}

// enabledUnits maps each unit to the target that wants it.
var enabledUnits = map[string]string{
	"kubelet.service":                 "multi-user.target",
	"bootc-standin.service":           "sysinit.target",
	"bootc-fetch-apply-updates.timer": "timers.target",
}

// maskedUnits would act on the kernel, consoles or disks, which are the machine's.
var maskedUnits = []string{
	"systemd-sysctl.service", "systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount",
	"systemd-modules-load.service", "modprobe@.service", "systemd-pstore.service", "systemd-random-seed.service",
	"sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-fs-fuse-connections.mount",
	"dev-hugepages.mount", "getty.target", "fstrim.timer",
}

// buildPrograms builds the keeper, and the layer of programs that all nodes share.
func (l *Lab) buildPrograms(ctx context.Context) error {
	bin := l.dir.Path("layer/usr/bin")
	group, ctx := errgroup.WithContext(ctx)
	for pkg, path := range map[string]string{"./hack/lab/cmd/keeper": l.keeperProgram(), "./hack/cmd/bootc": bin + "/bootc"} {
		group.Go(func() error {
			program, err := image.Compile(ctx, l.source, pkg, image.Native())
			if err != nil {
				return err
			}
			return writeFile(path, program, 0o755)
		})
	}
	group.Go(func() error {
		kubelet, err := os.ReadFile(filepath.Join(l.bin, "kubelet"))
		if err != nil {
			return err
		}
		return writeFile(bin+"/kubelet", kubelet, 0o755)
	})
	return errors.Join(group.Wait(), symlink("bootc", bin+"/ostree"))
}

// writeLayer writes the files that only this node has.
func (n *Node) writeLayer() error {
	l := n.lab
	layer := l.dir.Layer(n.Name)
	machineID := make([]byte, 16)
	rand.Read(machineID)
	facts := nodeFacts{
		Node: n.Node, Release: n.Release, MachineID: hex.EncodeToString(machineID),
		Mark: n.mark(), DNS: keeper.Gateway, PauseImage: l.pauseImage(), Chaos: l.chaos,
	}
	if err := renderFiles(layer, facts); err != nil {
		return err
	}
	serving, err := l.clusterCA.Server(n.Address())
	if err != nil {
		return err
	}
	errs := []error{
		serving.Write(layer + "/etc/kubernetes/kubelet"),
		writeFile(layer+"/etc/kubernetes/ca.crt", l.clusterCA.CertPEM, 0o644),
		writeKubeconfig(layer+"/etc/kubernetes/kubelet.conf", apiAddress, l.clusterCA, "system:node:"+n.Name, "system:nodes"),
		writeFile(layer+"/etc/containerd/ca.crt", l.PublicRegistry.CA.CertPEM, 0o644),
		os.MkdirAll(l.dir.PodLogs(n.Name), 0o755),
	}
	units := layer + "/etc/systemd/system"
	for unit, target := range enabledUnits {
		errs = append(errs, symlink("/usr/lib/systemd/system/"+unit, filepath.Join(units, target+".wants", unit)))
	}
	if l.chaos {
		errs = append(errs, keepDisksMounted(units))
	}
	for _, unit := range maskedUnits {
		errs = append(errs, symlink("/dev/null", filepath.Join(units, unit)))
	}
	return errors.Join(errs...)
}

func renderFiles(layer string, facts nodeFacts) error {
	return fs.WalkDir(files, "files", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parsed, err := template.ParseFS(files, path)
		if err != nil {
			return err
		}
		var content bytes.Buffer
		if err := parsed.Execute(&content, facts); err != nil {
			return err
		}
		return writeFile(filepath.Join(layer, strings.TrimPrefix(path, "files")), content.Bytes(), 0o644)
	})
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
	return os.Symlink(target, path)
}
