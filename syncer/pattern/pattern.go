// Package pattern matches the globs of Argo CD's settings and projects: *, ?, [a-z] and {a,b}.
package pattern

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Match reports whether text fits the glob, in which * also crosses "/". A glob that is not valid fits nothing.
func Match(glob, text string) bool { return match(key{glob: glob}, text) }

// MatchPath is Match, except that * and ? stop at "/" and ** does not.
func MatchPath(glob, text string) bool { return match(key{glob: glob, path: true}, text) }

// Check returns an error for a glob that is not valid. Deny lists need it, since such a glob would deny nothing.
func Check(glob string) error {
	if compiled(key{glob: glob}) == nil {
		return fmt.Errorf("%q is not a valid pattern", glob)
	}
	return nil
}

type key struct {
	glob string
	path bool
}

func match(k key, text string) bool {
	if !strings.ContainsAny(k.glob, `*?[{\`) {
		return k.glob == text
	}
	re := compiled(k)
	return re != nil && re.MatchString(text)
}

// cache grows only with the globs that an administrator writes.
var cache sync.Map

func compiled(k key) *regexp.Regexp {
	cached, ok := cache.Load(k)
	if !ok {
		re, _ := regexp.Compile(translate(k)) // A glob that is not valid is kept as nil.
		cached, _ = cache.LoadOrStore(k, re)
	}
	re, _ := cached.(*regexp.Regexp)
	return re
}

// translate makes a regular expression, which matches in linear time whatever the glob.
func translate(k key) string {
	one := "."
	if k.path {
		one = "[^/]"
	}
	var out strings.Builder
	depth := 0
	for _, token := range tokens.FindAllString(k.glob, -1) {
		switch {
		case token == "**":
			out.WriteString(".*")
		case token == "*":
			out.WriteString(one + "*")
		case token == "?":
			out.WriteString(one)
		case token == "{":
			depth++
			out.WriteString("(?:")
		case token == "}" && depth > 0:
			depth--
			out.WriteString(")")
		case token == "," && depth > 0:
			out.WriteString("|")
		case strings.HasPrefix(token, "[!"):
			out.WriteString("[^" + token[2:])
		case token[0] == '[':
			out.WriteString(token)
		default:
			out.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	return `(?s)^(?:` + out.String() + `)$`
}

var tokens = regexp.MustCompile(`(?s)\*\*|\\.|\[[^\]]*\]?|.`)
