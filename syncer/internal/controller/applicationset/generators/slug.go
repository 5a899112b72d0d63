package generators

import (
	"errors"
	"strings"
	"sync"

	sluglib "github.com/gosimple/slug"
)

const slugLength = 50

// slugOptions guards the library's options, which are package variables.
var slugOptions sync.Mutex

// slug uses Argo CD's library and options, since an app whose name came out otherwise would be replaced.
func slug(text string, length int, wholeWords bool) string {
	slugOptions.Lock()
	defer slugOptions.Unlock()
	sluglib.MaxLength, sluglib.EnableSmartTruncate = max(length, 0), wholeWords
	return sluglib.Make(strings.ReplaceAll(text, "_", "-"))
}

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
				return slug(normalize(arg), length, whole), nil
			}
		}
	}
	return "", errors.New("it takes [length [cut between words]] text")
}
