package e2e

import (
	"strings"
	"testing"

	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/idp"
)

func TestBrowserSignsOnAndSaysWhatARoleLacks(t *testing.T) {
	browserTest(t)
	provider := idp.Start(t)
	provider.SetUser(idp.Claims{"sub": "u1", "email": "viewer@example.com", "groups": []string{"viewers"}}, nil)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"oidc.config": strings.Replace(provider.Config(), "$oidc.secret", idp.ClientSecret, 1)}),
		harness.Policy("g, viewers, role:readonly"),
	)})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	tab := browser.Open(t, h.URL, "")
	tab.TrustAnyCertificate()
	tab.Go("/apps/" + app.Name)
	tab.Click("a", "Continue with Example")
	tab.See("h1", app.Name)
	tab.See(".account", "viewer@example.com")
	tab.Click("#sync[aria-disabled]")
	tab.See("#toasts", "applications, sync")

	h.Kube.Apply(harness.Policy("g, viewers, role:admin"))
	tab.See("a#sync")
	h.Kube.Apply(harness.Policy(""))
	tab.Gone("h1 + #verdict")
	tab.Go("/apps")
	tab.See("h2", "You are not permitted to see any app")
}
