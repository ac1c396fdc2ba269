// Package proxy is the form in which proxy settings travel from the controller to
// daemons and hook Jobs. A proxy's URL may hold a password, so they are a Secret.
package proxy

import (
	"fmt"

	"bootlace/controller/api/pullsecret"
)

const (
	// SecretName is that Secret, in the daemon's namespace and in those of hooks.
	SecretName = "bootc-proxy"
	// MountPath is where the daemon's pod has it.
	MountPath = "/var/run/bootc-proxy"
)

// The Secret's keys, which are also the names of the environment variables.
const (
	HTTPProxyKey  = "HTTP_PROXY"
	HTTPSProxyKey = "HTTPS_PROXY"
	NoProxyKey    = "NO_PROXY"
)

// Settings is the way to a registry. The zero value is no proxy.
type Settings struct {
	HTTPProxy, HTTPSProxy, NoProxy string
}

// FromData reads a Secret's data.
func FromData(data map[string][]byte) Settings {
	return Settings{string(data[HTTPProxyKey]), string(data[HTTPSProxyKey]), string(data[NoProxyKey])}
}

// Data returns the settings as a Secret's data, without those that are unset. Beside
// a proxy NO_PROXY is always there: a hook's pod builds on it, and the kubelet
// leaves a reference to a missing variable as it is written.
func (s Settings) Data() map[string][]byte {
	data := map[string][]byte{}
	for key, value := range map[string]string{HTTPProxyKey: s.HTTPProxy, HTTPSProxyKey: s.HTTPSProxy, NoProxyKey: s.NoProxy} {
		if value != "" || key == NoProxyKey && s != (Settings{}) {
			data[key] = []byte(value)
		}
	}
	return data
}

// Hash identifies the settings. No proxy has the empty hash.
func (s Settings) Hash() string {
	if s == (Settings{}) {
		return ""
	}
	return pullsecret.Hash(fmt.Appendf(nil, "%q %q %q", s.HTTPProxy, s.HTTPSProxy, s.NoProxy))
}

// Format prints a placeholder, whatever the verb.
func (Settings) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "[proxy settings]") }
