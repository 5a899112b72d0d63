package worker

import (
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/strvals"
)

func TestRemoteBaseForms(t *testing.T) {
	for entry, want := range map[string]remoteBase{
		"https://git.example/a/b//c/d?ref=v1":         {"https://git.example/a/b", "c/d", "v1", true},
		"https://git.example/a/b/c.git/d":             {"https://git.example/a/b/c.git", "d", "", true},
		"https://git.example/a/b.github.io/c?ref=x/y": {"https://git.example/a/b.github.io", "c", "x/y", false},
		"https://git.example/a/b/_git/c/d?version=v1": {"https://git.example/a/b/_git/c", "d", "v1", true},
		"github.com/a/b/c":                            {"https://github.com/a/b", "c", "", true},
		"git::https://git.example/a/b":                {"https://git.example/a/b", ".", "", true},
		"git@git.example:a/b.git//c":                  {"git@git.example:a/b.git", "c", "", true},
		"git@git.example/a/b/c":                       {"git@git.example:a/b", "c", "", true},
		"ssh://git@git.example:2222/a/b/c":            {"ssh://git@git.example:2222/a/b", "c", "", true},
		"https://git.example/a":                       {},
	} {
		if got, _ := parseRemote(entry); got != want || !isRemote(entry) {
			t.Errorf("%s is %+v, want %+v", entry, got, want)
		}
	}
}

func FuzzRemoteBaseIsNeverAnAbsolutePath(f *testing.F) {
	f.Add("https://git.example/a/b//c?ref=v1")
	f.Add("git@git.example:a/b.git///c")
	f.Fuzz(func(t *testing.T, entry string) {
		if base, ok := parseRemote(entry); ok && (strings.HasPrefix(base.dir, "/") || !isRemote(base.url)) {
			t.Errorf("%q is %+v", entry, base)
		}
	})
}

func FuzzParameterSetsOnlyItself(f *testing.F) {
	f.Add("a,b=c")
	f.Add(`a\,b`)
	f.Fuzz(func(t *testing.T, value string) {
		values := map[string]any{}
		// A backslash and a brace have their own meaning to Helm.
		if !strings.ContainsAny(strings.ReplaceAll(value, `\,`, ""), `\{`) && (strvals.ParseIntoString("key="+escapeCommas(value), values) != nil || len(values) != 1) {
			t.Errorf("%q sets %v", value, values)
		}
	})
}

func FuzzImageAlwaysParses(f *testing.F) {
	f.Add("a=registry.example:5000/b:1@sha256:ab")
	f.Fuzz(func(t *testing.T, text string) {
		u := &kustomization{}
		setImage(u, text)
		if setImage(u, text); len(u.Images) != 1 {
			t.Errorf("%q, set twice, gives %v", text, u.Images)
		}
	})
}

func FuzzScrubGivesOneShortLine(f *testing.F) {
	f.Add("kind: Secret\nstringData:\n  a: hunter22\n", "cannot use\nhunter22")
	f.Fuzz(func(t *testing.T, document, message string) {
		b := newBuild(Job{}, nil)
		b.secrets.addDocument(document)
		b.secrets.addLines(document)
		if got := b.scrub(message); strings.Contains(got, "\n") || len(got) > longestError+len(" … ") {
			t.Errorf("got %q", got)
		}
	})
}
