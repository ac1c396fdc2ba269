package distribute

import (
	"fmt"

	"bootlace/controller/api/proxy"
)

type (
	proxySource = source[proxy.Settings]
	proxyEntry  = entry[proxy.Settings]
	proxyMount  = mount[proxy.Settings, proxyEntry, State[proxy.Settings]]
)

func newProxyMount(e env) *proxyMount {
	encode := func(settings proxy.Settings) files { return settings.Data() }
	hash := func(live files) string { return proxy.FromData(live).Hash() }
	m := newMount(e, secretKind, proxy.SecretName, singleValue(parseProxy, encode, hash), proxyFeeds(e)...)
	m.status.Pending = true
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
	return m
}

// proxyFeeds are in order of precedence: the chart's Secret, then the controller's environment or else OpenShift.
func proxyFeeds(e env) (feeds []*feed[proxy.Settings]) {
	if e.options.ProxySecret != "" {
		from := e.store(secretKind, e.options.Namespace, e.options.ProxySecret)
		feeds = append(feeds, newFeed(from, func(seen *object, err error) proxySource {
			return readSource(from.String()+" (chart value proxy)", seen, err, parseProxySecret).required()
		}))
	}
	if given := e.options.EnvironmentProxy.Data(); len(given) > 0 {
		return append(feeds, &feed[proxy.Settings]{latest: readSource("the controller's environment", &object{files: given}, nil, parseProxy)})
	}
	cluster := &openShift{api: e.api.CoreV1().RESTClient()}
	return append(feeds, newFeed(cluster, func(seen *object, err error) proxySource { return readSource(cluster.String(), seen, err, parseProxy) }))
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
