package api

import (
	"regexp"
	"strings"
)

// userInfo spares the bare user of an SSH URL, which is no secret.
var userInfo = regexp.MustCompile(`^(?i:(https?|oci)://)[^/]*@|^(?i:(ssh)://)[^/:]*:[^/]*@`)

// Redact takes credentials out of a URL, and the query, which may be a token.
func Redact(address string) string {
	address, _, _ = strings.Cut(strings.TrimSpace(address), "?")
	return userInfo.ReplaceAllString(address, "$1$2://")
}
