package chart

import (
	"encoding/json"
	"fmt"

	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/strvals"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

// Settings is what a user passes to Helm: Values, a ValuesFile or a Set.
type Settings interface {
	table() (chartutil.Values, error)
}

// Values holds the keys of values.yaml that Go code sets; the schema refuses one
// that the chart lacks. A zero field keeps the chart's default.
type Values struct {
	NameOverride         string                        `json:"nameOverride,omitempty"`
	Image                Image                         `json:"image,omitzero"`
	ImagePullSecrets     []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	PullSecretNamespaces []string                      `json:"pullSecretNamespaces,omitempty"`
	HookNamespaces       []string                      `json:"hookNamespaces,omitempty"`
	GlobalPullSecret     GlobalPullSecret              `json:"globalPullSecret,omitzero"`
	TrustedCA            TrustedCA                     `json:"trustedCA,omitzero"`
	Sigstore             Sigstore                      `json:"sigstore,omitzero"`
	Notifications        Notifications                 `json:"notifications,omitzero"`
	Proxy                Proxy                         `json:"proxy,omitzero"`
	MaxUnavailable       string                        `json:"maxUnavailable,omitempty"`
	Controller           Component                     `json:"controller,omitzero"`
	Daemon               Component                     `json:"daemon,omitzero"`
	Metrics              Metrics                       `json:"metrics,omitzero"`
}

// Image overrides the image that the chart names.
type Image struct {
	Repository string            `json:"repository,omitempty"`
	Tag        string            `json:"tag,omitempty"`
	PullPolicy corev1.PullPolicy `json:"pullPolicy,omitempty"`
}

// GlobalPullSecret names the sources of the kubelets' credentials.
type GlobalPullSecret struct {
	SecretRef           *v1alpha1.SecretReference `json:"secretRef,omitempty"`
	AdditionalSecretRef *v1alpha1.SecretReference `json:"additionalSecretRef,omitempty"`
}

// TrustedCA names a ConfigMap, in the release's namespace, with registries' CAs.
type TrustedCA struct {
	ConfigMap string `json:"configMap,omitempty"`
	Key       string `json:"key,omitempty"`
}

// Sigstore names a ConfigMap, in the release's namespace, with a trust root for keyless signatures.
type Sigstore struct {
	TrustedRoot TrustedCA `json:"trustedRoot,omitzero"`
}

// Notifications says where messages go, and which.
type Notifications struct {
	SecretRef *v1alpha1.SecretReference `json:"secretRef,omitempty"`
	Events    []v1alpha1.Occasion       `json:"events,omitempty"`
}

// Proxy is the way to registries: either the three settings, or a Secret that holds them.
type Proxy struct {
	HTTPProxy      string `json:"httpProxy,omitempty"`
	HTTPSProxy     string `json:"httpsProxy,omitempty"`
	NoProxy        string `json:"noProxy,omitempty"`
	ExistingSecret string `json:"existingSecret,omitempty"`
}

// Component holds values of the controller or of the daemon.
type Component struct {
	// Namespace, APIServer and KubeletDir are the daemon's alone.
	KubeletDir string                      `json:"kubeletDir,omitempty"`
	Namespace  string                      `json:"namespace,omitempty"`
	APIServer  string                      `json:"apiServer,omitempty"`
	ExtraArgs  []string                    `json:"extraArgs,omitempty"`
	Resources  corev1.ResourceRequirements `json:"resources,omitzero"`
}

// Metrics turns on the controller's endpoint, and the objects that go with it.
type Metrics struct {
	Enabled   bool   `json:"enabled,omitempty"`
	Dashboard Switch `json:"dashboard,omitzero"`
}

// Switch is a part of the chart that is off by default.
type Switch struct {
	Enabled bool `json:"enabled,omitempty"`
}

func (v Values) table() (chartutil.Values, error) {
	document, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return chartutil.ReadValues(document)
}

// ValuesFile is the text of a file for `helm -f`. It can say what Values cannot,
// such as a null or a value of the wrong type.
type ValuesFile string

func (f ValuesFile) table() (chartutil.Values, error) { return chartutil.ReadValues([]byte(f)) }

// Set is the argument of `helm --set`, which gives other types than a file does.
type Set string

func (s Set) table() (chartutil.Values, error) { return strvals.Parse(string(s)) }

// prepare returns what every Helm action takes.
func (c *Chart) prepare(settings Settings) (*helmchart.Chart, chartutil.Values, error) {
	values, err := settings.table()
	if err != nil {
		return nil, nil, fmt.Errorf("reading values: %w", err)
	}
	loaded, err := c.unpack()
	return loaded, values, err
}
