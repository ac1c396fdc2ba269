package gen

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"bootlace/hack/chart"
)

const baseDir = "config/default"

// baseRelease is the installation that the kustomize base represents.
var baseRelease = chart.Release{Name: "bootlace", Namespace: "bootlace-system"}

const kustomization = `#
# The chart with its default values. Set the image in an overlay, and leave names
# and namespaces alone, or the controller refuses to start. See docs/tasks/gitops.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - bootlace.yaml
`

// namespaceHead lacks only the name. The chart leaves its Namespace to whoever runs Helm.
const namespaceHead = `apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: `

// addKustomizeBase renders the chart as it will be once files are written, so it must come last.
func addKustomizeBase(root string, files Files) (err error) {
	scratch, err := os.MkdirTemp("", "bootlace-gen-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	chartDir := filepath.Join(scratch, chart.SourceDir)
	if err := os.CopyFS(chartDir, os.DirFS(filepath.Join(root, chart.SourceDir))); err != nil {
		return err
	}
	if err := files.Write(scratch); err != nil {
		return err
	}
	source, err := chart.Load(chartDir)
	if err != nil {
		return err
	}
	manifest, err := source.Render(baseRelease, chart.Values{})
	if err != nil {
		return err
	}
	files[baseDir+"/kustomization.yaml"] = []byte(yamlHeader + kustomization)
	files[baseDir+"/namespace.yaml"] = []byte(yamlHeader + namespaceHead + baseRelease.Namespace + "\n")
	// Without its first separator, the header is no document of its own.
	files[baseDir+"/bootlace.yaml"] = []byte(yamlHeader + strings.TrimPrefix(manifest.YAML, "---\n"))
	return nil
}
