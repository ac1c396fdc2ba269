//go:build linux

package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"bootlace/hack/image"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab/labinit"
)

// templates are filled from nodeFacts. Every node gets those in identity, and a
// container also those in files.
//
//go:embed files identity
var templates embed.FS

type nodeFacts struct {
	labinit.Node
	Release                           fakebootc.Release
	MachineID, Token, DNS, PauseImage string
	Chaos                             bool
}

// enabledUnits maps each unit to the target that wants it.
var enabledUnits = map[string]string{
	"kubelet.service":                 "multi-user.target",
	"image-contents.service":          "multi-user.target",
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

// addContainers plans the lab's own nodes, one for each release of the fake bootc.
func (l *Lab) addContainers(ctx context.Context, plan *labinit.Plan) error {
	root, err := nodeRoot(ctx, l.progress)
	if err != nil {
		return err
	}
	plan.Layers = []string{l.dir.Path("layer"), root}
	bin := l.dir.Path("layer/usr/bin")
	kubelet, err := os.ReadFile(filepath.Join(l.bin, "kubelet"))
	if err != nil {
		return err
	}
	err = errors.Join(l.build(ctx, "./tests/cmd/bootc", bin+"/bootc"), symlink("bootc", bin+"/ostree"), writeFile(bin+"/kubelet", kubelet, 0o755))
	if err != nil {
		return err
	}
	for _, release := range releases {
		node := l.addNode()
		node.Release, node.Machine = release, container{node}
		if err := node.writeLayer(); err != nil {
			return fmt.Errorf("preparing %s: %w", node.Name, err)
		}
		plan.Nodes = append(plan.Nodes, node.Node)
	}
	return nil
}

func (l *Lab) build(ctx context.Context, pkg, path string) error {
	program, err := image.Compile(ctx, l.source, pkg, image.Native())
	if err != nil {
		return err
	}
	return writeFile(path, program, 0o755)
}

// WriteIdentity writes below root the files that make a machine this node: its
// name, its network and its certificates.
func (n *Node) WriteIdentity(root string) error {
	l := n.lab
	serving, err := l.clusterCA.Server(n.Address())
	if err != nil {
		return err
	}
	return errors.Join(
		renderFiles("identity", root, n.facts()),
		writeFile(root+"/etc/kubernetes/ca.crt", l.clusterCA.CertPEM, 0o644),
		serving.Write(root+"/etc/kubernetes/kubelet"),
		apiserver.WriteKubeconfig(root+"/etc/kubernetes/kubelet.conf", apiAddress, l.clusterCA, "system:node:"+n.Name, "system:nodes"),
		writeFile(root+"/etc/containerd/ca.crt", l.PublicRegistry.CA.CertPEM, 0o644),
		os.MkdirAll(l.dir.PodLogs(n.Name), 0o755),
	)
}

func (n *Node) facts() nodeFacts {
	machineID := make([]byte, 16)
	rand.Read(machineID)
	return nodeFacts{
		Node: n.Node, Release: n.Release, MachineID: hex.EncodeToString(machineID),
		Token: n.token(), DNS: labinit.Gateway, PauseImage: PauseImage, Chaos: n.lab.chaos,
	}
}

// writeLayer writes the files that only this container has.
func (n *Node) writeLayer() error {
	l := n.lab
	layer := l.dir.Layer(n.Name)
	errs := []error{n.WriteIdentity(layer), renderFiles("files", layer, n.facts())}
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

func renderFiles(folder, layer string, facts nodeFacts) error {
	return fs.WalkDir(templates, folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parsed, err := template.ParseFS(templates, path)
		if err != nil {
			return err
		}
		var content bytes.Buffer
		if err := parsed.Execute(&content, facts); err != nil {
			return err
		}
		return writeFile(filepath.Join(layer, strings.TrimPrefix(path, folder)), content.Bytes(), 0o644)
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
