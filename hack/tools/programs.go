package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// KubernetesVersion is the release that both clusters run.
const KubernetesVersion = "1.34.3"

// The conda-forge packages in use, pinned.
const (
	Etcd             = "etcd=3.4.16"
	KubernetesServer = "kubernetes-server=" + KubernetesVersion
	KubernetesNode   = "kubernetes-node=" + KubernetesVersion
	KubernetesClient = "kubernetes-client=" + KubernetesVersion
	Helm3            = "kubernetes-helm=3.19.0"
	Helm4            = "kubernetes-helm=4.2.0"
	Cosign2          = "cosign=2.6.0"
	Cosign3          = "cosign=3.0.4"
	Prometheus       = "prometheus=2.34.0"
)

const (
	setupEnvtest = "sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22"
	// envtestVersion names no patch release, since only some have an archive.
	envtestVersion = "1.34.x"
)

// ErrNoMicromamba means that packages are not cached and cannot be installed.
var ErrNoMicromamba = errors.New("micromamba is not on PATH")

// Conda returns the bin folder of an environment with these conda-forge
// packages, such as Helm4, and installs them the first time.
func Conda(ctx context.Context, packages ...string) (string, error) {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(packages)), " ")))
	dir, err := Cached(fmt.Sprintf("conda/%x", sum[:6]), func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return ErrNoMicromamba
		}
		args := []string{"create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix", dir}
		_, err := Shell{}.Run(ctx, "micromamba", append(args, packages...)...)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("installing %s: %w", strings.Join(packages, ", "), err)
	}
	return filepath.Join(dir, "bin"), nil
}

// ControlPlane returns a folder with etcd, kube-apiserver and kubectl: the one in
// KUBEBUILDER_ASSETS, else one filled by micromamba, else by setup-envtest.
func ControlPlane(ctx context.Context) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		for _, program := range []string{"etcd", "kube-apiserver", "kubectl"} {
			if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
				return "", fmt.Errorf("KUBEBUILDER_ASSETS lacks %s: %w", program, err)
			}
		}
		return filepath.Abs(dir)
	}
	dir, err := Conda(ctx, Etcd, KubernetesServer, KubernetesClient)
	if errors.Is(err, ErrNoMicromamba) {
		return envtestAssets(ctx)
	}
	return dir, err
}

func envtestAssets(ctx context.Context) (string, error) {
	dir, err := Cached("envtest-"+envtestVersion, func(dir string) error {
		assets, err := Shell{}.Run(ctx, "go", "run", setupEnvtest, "use", envtestVersion, "--print", "path")
		if err != nil {
			return err
		}
		return os.CopyFS(dir, os.DirFS(assets))
	})
	if err != nil {
		return "", fmt.Errorf("fetching etcd and kube-apiserver (or set KUBEBUILDER_ASSETS, or install micromamba): %w", err)
	}
	return dir, nil
}
