package dex

import (
	"errors"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// redirecting are the types of connector that send a browser away, and need to be told where it comes back.
var redirecting = []string{"bitbucket-cloud", "gitea", "github", "gitlab", "google", "linkedin", "microsoft", "oauth", "oidc", "openshift", "saml"}

// settings are what Dex's own configuration is made from.
type settings struct {
	// config is argocd-cm.
	config     map[string]string
	signingKey []byte
	// secret returns what "key" or "name:key" stands for.
	secret func(reference string) (value string, found bool)
}

// generate returns Dex's configuration, which holds secrets. It is nil if there is no dex.config. web is its section of that name.
func (s settings) generate(web map[string]any) ([]byte, error) {
	var config map[string]any
	var more []string
	if yaml.Unmarshal([]byte(s.config["dex.config"]), &config) != nil || yaml.Unmarshal([]byte(s.config["additionalUrls"]), &more) != nil {
		return nil, errors.New("dex.config or additionalUrls is not YAML of the expected shape") // The parser's message can quote a secret.
	}
	if len(config) == 0 {
		return nil, nil
	}
	if s.config["url"] == "" || len(s.signingKey) == 0 {
		return nil, errors.New("dex.config needs url in argocd-cm, and server.secretkey in argocd-secret")
	}
	connectors, _ := config["connectors"].([]any)
	for _, entry := range connectors {
		connector, _ := entry.(map[string]any)
		own, _ := connector["config"].(map[string]any)
		if kind, _ := connector["type"].(string); own != nil && slices.Contains(redirecting, kind) {
			own["redirectURI"] = Issuer(s.config["url"]) + "/callback"
		}
	}
	for key, value := range config {
		config[key] = s.resolve(value, key == "connectors")
	}
	var callbacks []string
	for _, address := range append([]string{s.config["url"]}, more...) {
		callbacks = append(callbacks, strings.TrimSuffix(Issuer(address), Path)+"/auth/callback")
	}
	clients, _ := config["staticClients"].([]any)
	config["staticClients"] = append([]any{
		map[string]any{"id": ClientID, "name": "Headway", "secret": ClientSecret(s.signingKey), "redirectURIs": callbacks},
		// Dex lets a public client that lists no address come back to any port of localhost.
		map[string]any{"id": CLIClientID, "name": "Headway's command line", "public": true},
	}, clients...)
	oauth2, _ := config["oauth2"].(map[string]any)
	if oauth2 == nil {
		oauth2 = map[string]any{}
	}
	if oauth2["skipApprovalScreen"] == nil {
		oauth2["skipApprovalScreen"] = true
	}
	config["issuer"], config["oauth2"], config["web"], config["storage"] = Issuer(s.config["url"]), oauth2, web, map[string]any{"type": "memory"}
	return yaml.Marshal(config)
}

// resolve fills in the values of Secrets. In connectors it also fills in variables, which Dex would otherwise do to those values too.
func (s settings) resolve(value any, variables bool) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = s.resolve(inner, variables)
		}
	case []any:
		for i, inner := range value {
			value[i] = s.resolve(inner, variables)
		}
	case string:
		if reference, ok := strings.CutPrefix(value, "$"); ok {
			if secret, found := s.secret(reference); found {
				return strings.TrimSpace(secret)
			}
		}
		if variables {
			return os.ExpandEnv(value)
		}
	}
	return value
}
