package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/source"
)

var notInName = regexp.MustCompile(`[^A-Z0-9_]`)

func variableName(name string) string { return notInName.ReplaceAllString(strings.ToUpper(name), "_") }

// Environment returns what a plugin's commands get: the build variables, which are as NAME=value, and a source's options, which may be nil.
// An app can set only names with a prefix, so none that the sidecar or its programs go by.
func Environment(build []string, options *api.Plugin) (env []Variable, err error) {
	known := map[string]string{"$": "$"}
	for _, pair := range build {
		name, value, _ := strings.Cut(pair, "=")
		env, known[name] = append(env, Variable{name, value}), value
	}
	if options == nil {
		return env, nil
	}
	for _, entry := range options.Env {
		env = append(env, Variable{"ARGOCD_ENV_" + entry.Name, os.Expand(entry.Value, func(name string) string { return known[name] })})
	}
	// The fields are in the order in which Argo CD prints them.
	var parameters []struct {
		Array  []string          `json:"array,omitzero"`
		Map    map[string]string `json:"map,omitzero"`
		Name   string            `json:"name"`
		String *string           `json:"string,omitempty"`
	}
	given, _ := json.Marshal(options.Parameters) // It was read from JSON.
	if json.Unmarshal(given, &parameters) != nil {
		return nil, errors.New("each of plugin.parameters needs a name, and a string, an array of strings or a map of strings")
	}
	all, _ := json.Marshal(parameters) // It has only strings.
	env = append(env, Variable{"ARGOCD_APP_PARAMETERS", string(all)})
	for _, p := range parameters {
		name := "PARAM_" + variableName(p.Name)
		if p.String != nil {
			env = append(env, Variable{name, *p.String})
		}
		for _, key := range slices.Sorted(maps.Keys(p.Map)) {
			env = append(env, Variable{name + "_" + variableName(key), p.Map[key]})
		}
		for i, item := range p.Array {
			env = append(env, Variable{fmt.Sprint(name, "_", i), item})
		}
	}
	return env, nil
}

// gitEnvironment lets git reach the host of the source's repository, and sends its credentials to no other.
func gitEnvironment(access source.GitAccess) []Variable {
	env := []Variable{{"GIT_TERMINAL_PROMPT", "0"}}
	if access.Authorization != "" {
		env = append(env, Variable{"GIT_CONFIG_COUNT", "1"},
			Variable{"GIT_CONFIG_KEY_0", "http." + access.Origin + ".extraHeader"}, Variable{"GIT_CONFIG_VALUE_0", "Authorization: " + access.Authorization})
	}
	if access.SSHKey != "" {
		env = append(env, Variable{EnvSSHKey, access.SSHKey}, Variable{EnvKnownHosts, access.KnownHosts})
	}
	if access.AnyHost {
		env = append(env, Variable{EnvAnyHost, "true"})
	}
	return env
}

// withoutCredentials masks what a plugin has printed of them.
func withoutCredentials(text string, access source.GitAccess) string {
	_, header, _ := strings.Cut(access.Authorization, " ")
	for _, secret := range append(strings.Fields(access.SSHKey), header, access.Token.Password) {
		if len(secret) >= 4 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
