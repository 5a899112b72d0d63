package appset

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"golang.org/x/text/unicode/norm"
	"sigs.k8s.io/yaml"
)

// functions are Sprig's, without those that read the environment or the network, and Argo CD's additions.
var functions = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(funcs, name)
	}
	funcs["normalize"] = normalize
	funcs["slugify"] = slugify
	funcs["toYaml"] = toYAML
	funcs["fromYaml"] = fromYAML[map[string]any]
	funcs["fromYamlArray"] = fromYAML[[]any]
	// Templates run inside the controller, where one wrong number must not use up its memory.
	funcs["until"] = func(stop int) ([]int, error) { return untilStep(0, stop, max(-1, min(1, stop))) }
	funcs["untilStep"] = untilStep
	funcs["repeat"] = repeat
	return funcs
})

func untilStep(start, stop, step int) ([]int, error) {
	var numbers []int
	for i := start; (step > 0 && i < stop) || (step < 0 && i > stop); i += step {
		if numbers = append(numbers, i); len(numbers) > maxResults {
			return nil, fmt.Errorf("it counts past %d numbers", maxResults)
		}
	}
	return numbers, nil
}

func repeat(count int, text string) (string, error) {
	if count > maxRendered/max(1, len(text)) {
		return "", errTooLong
	}
	return strings.Repeat(text, max(0, count)), nil
}

func toYAML(value any) (string, error) {
	data, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(data), "\n"), err
}

func fromYAML[T any](text string) (T, error) {
	var value T
	err := yaml.Unmarshal([]byte(text), &value)
	return value, err
}

var notInName = regexp.MustCompile(`[^a-z0-9.-]`)

// normalize makes text fit for the name of an object.
func normalize(text string) string {
	name := notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), 253)], "-.")
}

const slugLength = 50

// slugify takes the text last, after an optional length and whether to cut between words.
func slugify(args ...any) (string, error) {
	length, whole := slugLength, true
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			length = arg
		case bool:
			whole = arg
		case string:
			if i == len(args)-1 {
				return slugOfName(normalize(arg), length, whole), nil
			}
		}
	}
	return "", errors.New("it takes [length [cut between words]] text")
}

// slugOfName cuts where Argo CD does, since an app whose name came out otherwise would be deleted and made anew.
func slugOfName(name string, length int, wholeWords bool) string {
	if wholeWords {
		return slug(name, length)
	}
	return slug(name[:min(len(name), max(length, 0))], 0)
}

var (
	slugWords   = strings.NewReplacer("&", "and", "@", "at", `"`, "", "'", "", "’", "", "ß", "ss", "æ", "ae", "ø", "o", "ł", "l")
	slugAccents = regexp.MustCompile(`\p{Mn}`)
	slugGaps    = regexp.MustCompile(`[^a-z0-9]+`)
)

// slug cuts between words where it can. A length of 0 is no limit.
func slug(text string, length int) string {
	text = slugAccents.ReplaceAllString(norm.NFD.String(slugWords.Replace(strings.ToLower(text))), "")
	text = strings.Trim(slugGaps.ReplaceAllString(text, "-"), "-")
	if length <= 0 || len(text) <= length {
		return text
	}
	if gap := strings.LastIndexByte(text[:length+1], '-'); gap > 0 {
		return text[:gap]
	}
	return text[:length]
}
