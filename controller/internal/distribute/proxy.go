package distribute

import (
	"fmt"

	"bootlace/controller/api/proxy"
)

type (
	proxySource = source[proxy.Settings]
	proxyEntry  = entry[proxy.Settings]
	proxyMount  = mount[proxySources, proxyEntry, proxyState]
)

// proxySources are in order of precedence.
type proxySources struct{ secret, environment, cluster proxySource }

// chosen returns the first source that sets anything, whole. One that is unread
// or broken might, so it is never passed over.
func (s proxySources) chosen() proxySource {
	for _, candidate := range []proxySource{s.secret, s.environment, s.cluster} {
		if !setsNothing(candidate) {
			return candidate
		}
	}
	return proxySource{}
}

func setsNothing(s proxySource) bool {
	return s.verdict == absent || s.verdict == usable && s.entry.hash == ""
}

// proxyState adds the source's name, for the log.
type proxyState struct {
	State[proxy.Settings]
	origin string
}

func newProxyMount(e env) *proxyMount {
	m := &proxyMount{
		env: e, publisher: e.daemonPublisher(secretKind, proxy.SecretName), status: proxyState{State: pending[proxy.Settings]()},
		adopt: func(live files) proxyEntry {
			adopted, _, _ := parseProxy(live) // A copy that does not parse leaves nothing to adopt.
			return adopted
		},
		next:   func(s proxySources, lastGood proxyEntry) proxyEntry { return s.chosen().or(lastGood) },
		encode: func(settings proxyEntry) files { return settings.value.Data() },
		report: func(s proxySources, wanted, lastGood proxyEntry, result outcome) proxyState {
			return proxyState{s.chosen().state(wanted, lastGood, proxy.FromData(result.files).Hash(), result), s.chosen().subject}
		},
	}
	hadProxy := false
	m.changed = func() {
		state := m.current()
		switch {
		case state.Problem != "":
			e.log.Info("Keeping the last good proxy settings", "problem", state.Problem)
		case state.Hash != "":
			e.log.Info("Using proxy settings", "source", state.origin)
		case hadProxy:
			e.log.Info("Using no proxy")
		}
		hadProxy = state.Hash != ""
		e.changed()
	}

	if e.options.ProxySecret != "" {
		from := e.store(secretKind, e.options.Namespace, e.options.ProxySecret)
		m.sources.secret.verdict = unread
		m.watches = append(m.watches, from.watch(func(seen *object, err error) {
			m.update(func() {
				m.sources.secret = readSource(from.String()+" (chart value proxy)", seen, err, parseProxySecret).required()
			})
		}))
	}
	m.sources.environment = readSource("the controller's environment", &object{files: e.options.EnvironmentProxy.Data()}, nil, parseProxy)
	if setsNothing(m.sources.environment) {
		cluster := &openShift{api: e.api.Discovery().RESTClient()}
		m.sources.cluster.verdict = unread
		m.watches = append(m.watches, watch{subject: openShiftProxy, follow: cluster.follow, report: func(seen *object, err error) {
			m.update(func() { m.sources.cluster = readSource(openShiftProxy, seen, err, parseProxy) })
		}})
	}
	return m
}

func parseProxy(given files) (proxyEntry, []string, error) {
	settings, err := proxy.FromData(given).Checked()
	return proxyEntry{value: settings, hash: settings.Hash()}, nil, err
}

// parseProxySecret reads the keys as a pod would read variables: in either case, and trimmed.
func parseProxySecret(secret files) (proxyEntry, []string, error) {
	hasKey := false
	settings := proxy.FromEnvironment(func(key string) string {
		value, found := secret[key]
		hasKey = hasKey || found
		return string(value)
	})
	if !hasKey && len(secret) > 0 {
		return proxyEntry{}, nil, fmt.Errorf("it has none of the keys %s, %s, %s", proxy.HTTPProxyKey, proxy.HTTPSProxyKey, proxy.NoProxyKey)
	}
	return parseProxy(settings.Data())
}
