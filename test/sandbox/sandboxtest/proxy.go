package sandboxtest

import (
	"k8s.io/client-go/rest"

	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/scope"
)

// Proxy starts a fault proxy for the API server of config, and returns it with a configuration
// that goes through it.
func Proxy(t scope.T, config *rest.Config) (*faultproxy.Proxy, *rest.Config) {
	t.Helper()
	proxy := faultproxy.Start(t, config.Host, config.CAData)
	via := rest.CopyConfig(config)
	via.Host, via.CAData = proxy.URL, proxy.CA
	return proxy, via
}
