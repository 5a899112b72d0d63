package pattern_test

import (
	"path"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"headway/syncer/pattern"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		glob, text   string
		match, paths bool
	}{
		{"", "", true, true},
		{"*", "", true, true},
		{"a.b", "axb", false, false},
		{"a.*", "axb", false, false},
		{"team/*", "team/a/b", true, false},
		{"team/**", "team/a/b", true, true},
		{"a?c", "a/c", true, false},
		{"{dev,test-*}", "test-1", true, true},
		{"{dev,test}", "development", false, false},
		{"a{,b}", "a", true, true},
		{"x[0-9]", "x7", true, true},
		{"x[!0-9]", "x7", false, false},
		{`a\*`, "a*", true, true},
		{`a\*`, "ab", false, false},
		{"a,b}*", "a,b}c", true, true},
		{"{a", "a", false, false},
		{`[\d]`, "d", true, true},
		{`[\d]`, "7", false, false},
		{`[a\]]`, "]", true, true},
		{"[]*", "x", false, false},
	} {
		if match, paths := pattern.Match(test.glob, test.text), pattern.MatchPath(test.glob, test.text); match != test.match || paths != test.paths {
			t.Errorf("%+v: got %t and %t", test, match, paths)
		}
	}
}

func TestCheckNamesBrokenGlobs(t *testing.T) {
	for glob, valid := range map[string]bool{"{a,b": false, "[a": false, "[z-a]": false, "[]a[b]": false, "[!]": false, `a\`: false, "{a,b}*": true, "": true} {
		if err := pattern.Check(glob); (err == nil) != valid {
			t.Errorf("Check(%q) = %v", glob, err)
		}
	}
}

func TestAPathGlobNeverFitsMoreThanAPlainOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		glob, text := rapid.StringOfN(rapid.SampledFrom([]rune(`ab/*?{},[]!\`)), 0, 6, -1).Draw(t, "glob"), rapid.StringMatching(`[ab/]{0,4}`).Draw(t, "text")
		if pattern.MatchPath(glob, text) && !pattern.Match(glob, text) {
			t.Fatalf("%q fits %q only as a path", glob, text)
		}
	})
}

func FuzzGlobsAgreeWithTheStandardLibrary(f *testing.F) {
	f.Add(`a*[b-d\]]?\*`, "axc.*")
	f.Add(`[^\d[:x]*`, "7")
	f.Fuzz(func(t *testing.T, glob, text string) {
		// It has no braces and no [!a], and its * can end within a character.
		if strings.ContainsAny(glob, "{!") || strings.Contains(text, "/") || strings.ContainsFunc(glob+text, func(r rune) bool { return r > unicode.MaxASCII }) {
			return
		}
		want, err := path.Match(glob, text)
		if got := pattern.MatchPath(glob, text); err == nil && pattern.Check(glob) == nil && (got != want || pattern.Match(glob, text) != want) {
			t.Errorf("%q fits %q: %t, want %t", glob, text, got, want)
		}
	})
}

func TestAQuotedGlobFitsOnlyItsText(t *testing.T) {
	for _, text := range []string{"http://host/{team/x.git", "https://[::1]/*?.git", `a\b}`} {
		if glob := pattern.Quote(text); pattern.Check(glob) != nil || !pattern.Match(glob, text) || pattern.Match(glob, "https://1/ab.git") {
			t.Errorf("%q is quoted as %q", text, glob)
		}
	}
}
