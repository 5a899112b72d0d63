// Package pattern matches the globs of Argo CD's settings and projects: *, ?, [a-z] and {a,b}.
package pattern

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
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

// cache grows only with the globs that people write in settings, projects and specs.
var cache sync.Map

func compiled(k key) *regexp.Regexp {
	cached, ok := cache.Load(k)
	if !ok {
		cached, _ = cache.LoadOrStore(k, compile(k))
	}
	re, _ := cached.(*regexp.Regexp)
	return re
}

// compile makes a regular expression, which matches in linear time whatever the glob. It is nil for a glob that is not valid.
func compile(k key) *regexp.Regexp {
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
		case token == "[" || token == `\` || token == "[!]" || token == "[^]":
			return nil
		case token[0] == '[':
			out.WriteString(class(token[1 : len(token)-1]))
		default:
			out.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	re, _ := regexp.Compile(`(?s)^(?:` + out.String() + `)$`)
	return re
}

var (
	tokens  = regexp.MustCompile(`(?s)\*\*|\\.|\[(?:\\.|[^\]\\])+\]|.`)
	members = regexp.MustCompile(`(?s)\\?.`)
)

// class spells out each member, so that none has the meaning that it has in a regular expression, as \d would.
func class(inside string) string {
	out := "["
	if inside[0] == '!' || inside[0] == '^' {
		out, inside = "[^", inside[1:]
	}
	return out + members.ReplaceAllStringFunc(inside, func(member string) string {
		if member == "-" {
			return member
		}
		last, _ := utf8.DecodeLastRuneInString(member)
		return fmt.Sprintf(`\x{%x}`, last)
	}) + "]"
}

var special = regexp.MustCompile(`[*?\[\]{}\\]`)

// Quote returns the glob that fits only text.
func Quote(text string) string { return special.ReplaceAllString(text, `\$0`) }
