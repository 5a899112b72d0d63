package api

import (
	"encoding/json"
	"regexp"
	"strings"
)

// Masked stands for the credentials in a URL that may be edited and sent back.
const Masked = "***"

// longestSSHUser is below the length of the git hosts' tokens.
const longestSSHUser = 24

var (
	// urlScheme also takes one that is mistyped, or has lost its colon or a slash.
	urlScheme = regexp.MustCompile(`^(?:[\w+.-]*[:;]?//+|(?i:https?|oci):/?)`)
	// soundHost cannot be the first part of a user name and password.
	soundHost = regexp.MustCompile(`^(?:[\w-]+(?:\.[\w-]+)+|localhost|\[.*\])(?::\d+)?$`)
	anyHost   = regexp.MustCompile(`^[^:]*(?::\d+)?$`)
	// hostAndPath is what follows credentials, and not what follows the "@" of a version or a digest.
	hostAndPath = regexp.MustCompile(`^(?:(?:[\w-]+\.)+[A-Za-z]{2,}|\d+(?:\.\d+){3}|localhost)[:/]`)
	scpPath     = regexp.MustCompile(`^[^/:]+:(?:[^\d]|\d+[^\d/])`)
	urlQuery    = regexp.MustCompile(`[?#]|[&;][\w-]+=`)
)

// urlParts are the pieces of a URL as a person typed it. The user ends in "@", and the query begins with its separator.
type urlParts struct{ scheme, user, location, query string }

// splitURL takes any text, as the URL that does not parse is the one that ends up in errors.
func splitURL(address string) urlParts {
	address = strings.TrimSpace(address)
	if !strings.ContainsAny(address, "@?#=") {
		return urlParts{location: address}
	}
	u := urlParts{scheme: urlScheme.FindString(address)}
	rest := address[len(u.scheme):]
	end := userEnd(rest)
	u.user, u.location = rest[:end], rest[end:]
	if at := urlQuery.FindStringIndex(u.location); at != nil {
		u.location, u.query = u.location[:at[0]], u.location[at[0]:]
	}
	if u.hasSSHUser() {
		u.user, u.location = "", u.user+u.location
	}
	return u
}

// userEnd returns where the host begins. A password may hold a "/", "?", "#" or "@" that nobody escaped.
func userEnd(rest string) int {
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	end := strings.LastIndexByte(authority, '@') + 1
	host := authority[end:]
	if soundHost.MatchString(host) {
		return end
	}
	unparsable := end == 0 && !anyHost.MatchString(host)
	for at := len(rest); at > len(authority); at-- {
		if after := rest[at:]; rest[at-1] == '@' && (hostAndPath.MatchString(after) || unparsable && !strings.HasPrefix(after, "sha256:")) {
			return at
		}
	}
	return end
}

// hasSSHUser reports whether the user is the bare one of an SSH URL, which is no secret.
func (u urlParts) hasSSHUser() bool {
	name := strings.TrimSuffix(u.user, "@")
	ssh := strings.HasSuffix(strings.ToLower(u.scheme), "ssh://") || u.scheme == "" && (name == "git" || scpPath.MatchString(u.location))
	return ssh && !strings.ContainsAny(name, ":/?#") && (len(name) <= longestSSHUser || strings.Contains(name, "."))
}

// Redact takes credentials out of a URL, and the query, which may be a token. The scheme may be wrong or missing.
func Redact(address string) string {
	u := splitURL(address)
	return u.scheme + u.location
}

// Mask is Redact, but leaves Masked in the place of what it took out.
func Mask(address string) string {
	u := splitURL(address)
	if u.user == "" && u.query == "" {
		return address
	}
	if u.user != "" {
		u.user = Masked + "@"
	}
	if u.query != "" {
		u.query = "?" + Masked
	}
	return u.scheme + u.user + u.location + u.query
}

var (
	// word takes with it a label that says that it is a repository's URL.
	word        = regexp.MustCompile(`(repoURL"?: ?["']?|repository )?([^\s"'<>]+)`)
	schemeStart = regexp.MustCompile(`^[\w+.-]*;?//|[A-Za-z][\w+.-]*://`)
	// bareUser tells credentials with no scheme from an e-mail address, an image's digest and a module's version.
	bareUser    = regexp.MustCompile(`^[^@]*:.+@(?:[\w.-]+(?::\d+)?/|(?:[\w-]+\.)+[A-Za-z]{2,}:\S)|^[^/]+@(?:(?:[\w-]+\.)+[A-Za-z]{2,}|\d+(?:\.\d+){3})(?::\d+)?/`)
	secretQuery = regexp.MustCompile(`(?i)[?#&;][\w.-]*(?:token|key|secret|pass|pwd|sig|auth|cred|jwt)[\w.-]*=`)
)

// RedactText takes the credentials out of each URL in a message or a manifest, and leaves the rest as it is.
func RedactText(text string) string {
	if !strings.ContainsAny(text, "@?#&;") {
		return text
	}
	return word.ReplaceAllStringFunc(text, func(match string) string {
		if !strings.ContainsAny(match, "@?#&;") {
			return match
		}
		parts := word.FindStringSubmatch(match)
		label, address := parts[1], strings.TrimRight(parts[2], ".,:;)]}")
		return label + redactWord(address, label != "" && strings.Contains(address, "/")) + parts[2][len(address):]
	})
}

func redactWord(text string, isRepository bool) string {
	if isRepository {
		return Redact(text)
	}
	lead, hasUser := "", bareUser.MatchString(text)
	if at := schemeStart.FindStringIndex(text); at != nil && !strings.Contains(text[:at[0]], "@") {
		lead, text, hasUser = text[:at[0]], text[at[0]:], true
	}
	u := splitURL(text)
	if hasUser {
		u.user = ""
	}
	if secretQuery.MatchString(u.query) && strings.Contains(u.location, "/") {
		u.query = ""
	}
	return lead + u.scheme + u.user + u.location + u.query
}

var jsonString = regexp.MustCompile(`("repoURL": ?)?("(?:[^"\\]|\\.)*")`)

// RedactJSON takes the credentials out of the URLs in each string of a JSON text.
func RedactJSON(data []byte) []byte {
	const signs = "@?#;"
	if text := string(data); !strings.ContainsAny(text, signs) && !strings.Contains(text, `\u0026`) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(match []byte) []byte {
		parts := jsonString.FindSubmatch(match)
		var text string
		if json.Unmarshal(parts[2], &text) != nil {
			return match
		}
		redact := RedactText
		if len(parts[1]) > 0 {
			redact = Redact
		}
		clean := redact(text)
		if clean == text {
			return match
		}
		quoted, _ := json.Marshal(clean) // Every string has a JSON form.
		return append([]byte(string(parts[1])), quoted...)
	})
}
