package worker

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/internal/kube/document"
)

const (
	longestError = 1500
	// Masking shorter text would garble a message, and hide nothing that could not be guessed.
	shortestSecret = 4
	shortestWord   = 8
)

var (
	secretKind = regexp.MustCompile(`kind["']?\s*:\s*["']?Secret(Generator)?\b|secretGenerator`)
	// secretField is a key below which, in a document about a Secret, values are secret. "value" is that of a JSON patch.
	secretField = regexp.MustCompile(`\b(?:data|stringData|literals|value)["']?\s*:(.*)`)
	secretKey   = regexp.MustCompile(`(?i)pass|secret|token|key|credential|auth|cert|dsn|connection`)
	keyedValue  = regexp.MustCompile(`^[-\s]*(?:["']?[\w./-]+["']?\s*[:=])?\s*(.*)$`)
	// templateAction is code that says where a value comes from, and that a chart's errors must be free to quote.
	templateAction = regexp.MustCompile(`\{\{.*\}\}`)
	wordBreaks     = regexp.MustCompile(`[\s"'{}\[\],:=]+`)
)

// secrets is text that must not get into an error. Libraries quote their input freely, and when a render has failed
// there are no Secrets to read the values from, so they are guessed from the input, generously.
type secrets []string

func (s *secrets) add(value string) {
	value = strings.Trim(value, " \t\r\n\"',")
	if len(value) < shortestSecret {
		return
	}
	quoted := strconv.Quote(value)
	*s = append(*s, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
	for _, word := range wordBreaks.Split(value, -1) {
		if len(word) >= shortestWord {
			*s = append(*s, word)
		}
	}
}

// addLines takes the value of every line of a file that is all secret.
func (s *secrets) addLines(text string) {
	for line := range strings.Lines(text) {
		s.add(keyedValue.FindStringSubmatch(strings.TrimSpace(line))[1])
	}
}

// addDocument goes by indentation alone, since the document may be the one that does not parse.
func (s *secrets) addDocument(text string) {
	within := -1
	for line := range strings.Lines(templateAction.ReplaceAllString(text, "")) {
		indent := len(line) - len(strings.TrimLeft(line, " -\t"))
		if within >= 0 && (indent > within || strings.TrimSpace(line) == "") {
			s.addLines(line)
			continue
		}
		if within = -1; secretField.MatchString(line) {
			within = indent
			s.add(secretField.FindStringSubmatch(line)[1])
		}
	}
}

// addValues takes all of a chart's values, or only those under a key that sounds secret.
func (s *secrets) addValues(value any, all bool) {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			s.addValues(item, all || secretKey.MatchString(key))
		}
	case []any:
		for _, item := range v {
			s.addValues(item, all)
		}
	case string:
		if all {
			s.add(v)
		}
	}
}

// scrub makes a message one short line with no secret in it.
func (b *build) scrub(message string) string {
	for _, t := range b.trees {
		for _, answer := range t.answers {
			for _, d := range document.Split(document.Text(answer.Data)) {
				if secretKind.Match(d.Text) {
					b.secrets.addDocument(string(d.Text))
				}
			}
		}
	}
	slices.SortFunc(b.secrets, func(x, y string) int { return len(y) - len(x) })
	for _, secret := range b.secrets {
		message = mask(message, secret)
	}
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > longestError {
		message = message[:longestError/2] + " … " + message[len(message)-longestError/2:]
	}
	return strings.ToValidUTF8(message, "")
}

// mask spares a word within a path or a field name, where it is only the same word and not the value.
func mask(message, secret string) string {
	if !strings.Contains(message, secret) {
		return message
	}
	if strings.Trim(secret, "abcdefghijklmnopqrstuvwxyz.ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return strings.ReplaceAll(message, secret, "***")
	}
	return regexp.MustCompile(`(^|[^\w./-])`+regexp.QuoteMeta(secret)+`($|[^\w/-])`).ReplaceAllString(message, "$1***$2")
}

// vocabulary is the words of a template's or a program's own text.
type vocabulary map[string]bool

var (
	word     = regexp.MustCompile(`[\pL\pN]+`)
	nonSpace = regexp.MustCompile(`[^\s"'` + "`]+")
)

func vocabularyOf(code string) vocabulary {
	v := vocabulary{}
	for _, found := range word.FindAllString(code, -1) {
		v[found] = true
	}
	return v
}

// only masks what the code has not said itself, and so has taken from a value, however it changed that first.
func (v vocabulary) only(message string) string {
	return nonSpace.ReplaceAllStringFunc(message, func(chunk string) string {
		if slices.ContainsFunc(word.FindAllString(chunk, -1), func(found string) bool { return !v[found] }) {
			return "***"
		}
		return chunk
	})
}
