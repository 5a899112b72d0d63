package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func FuzzAKeyIsReadOrNamedAsAProblem(f *testing.F) {
	names := []string{
		"timeout.reconciliation", "timeout.reconciliation.jitter", "resource.exclusions", "resource.compareoptions", "globalProjects",
		"resource.customizations", "resource.customizations.ignoreDifferences.all", "application.instanceLabelKey", "cluster.inClusterEnabled",
	}
	for i, value := range []string{
		"200000d", "1.5h", "- {apiGroups: ['[a]*'], kinds: [A]}", "ignoreResourceStatusField: off", "- {projectName: default, labelSelector: {matchLabels: {a: b}}}",
		"a/B: {ignoreDifferences: 'jsonPointers: [/a]'}", "jsonPointers: [/a]", "example.com/app", "false",
	} {
		f.Add(uint(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint, value string) {
		key := names[which%uint(len(names))]
		s := parse(keys{key: value})
		if s.Poll < 0 || s.PollJitter < 0 || s.Poll+s.PollJitter < 0 || s.Unsafe != nil && len(s.Problems) == 0 {
			t.Errorf("%s: %q gives %+v", key, value, s)
		}
		for _, problem := range s.Problems {
			if !strings.Contains(problem, strings.TrimSuffix(key, ".ignoreDifferences.all")) && !strings.Contains(problem, "health") {
				t.Errorf("%s: %q has the problem %q", key, value, problem)
			}
		}
		if again := parse(keys{key: value}); again.Digest != s.Digest {
			t.Errorf("%s: %q has two digests", key, value)
		}
	})
}

func FuzzABrokenSecretShowsNoCredential(f *testing.F) {
	const marker = "marker-value"
	f.Add(`{"bearerToken": "`, `", "proxyUrl": "socks5://a"}`)
	f.Add(`{"tlsClientConfig": {"keyData": "`, `"}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + marker + after
		s := withSecrets(
			secret("cluster", "a", keys{"server": "https://a", "config": text}),
			secret("repository", "b", keys{"url": "https://ci:" + marker + "@b/", "password": text, "githubAppID": text, "insecure": text}),
		)
		_, err := s.Clusters[1].RESTConfig(&rest.Config{})
		if shown := fmt.Sprint(s.Problems, s.Repositories, err); strings.Contains(shown, marker) {
			t.Errorf("%q shows in %s", text, shown)
		}
	})
}
