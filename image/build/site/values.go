package site

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/internal/sheet"
)

var (
	// thousandOrFraction means 1500 in some countries and 1.5 in others.
	thousandOrFraction = regexp.MustCompile(`^-?[1-9]\d{0,2}[.,]\d{3}$`)
	emptyDecimals      = regexp.MustCompile(`^(-?\d+)[.,]00?$`)
	decimalComma       = regexp.MustCompile(`^(-?\d+),(\d+)$`)
	betweenElements    = regexp.MustCompile(`[;\n]`)
)

// readValue gives a cell its key's type. Text that does not fit stays text, for the key's owner to refuse.
func readValue(key config.Key, cell sheet.Cell) (any, error) {
	text := cell.Text
	truth, isTruth := cell.Truth()
	switch {
	case key.Type == "boolean":
		return readSwitch(key, cell), nil
	case isTruth && (key.Secret || !strings.EqualFold(text, strconv.FormatBool(truth))):
		return nil, errors.New("the spreadsheet seems to have turned it into a truth value; " + sheet.RetypeAdvice)
	case isTruth:
		text = strconv.FormatBool(truth)
	case key.Type == "array" && !strings.HasPrefix(text, "["):
		text = betweenElements.ReplaceAllString(text, ",")
	case key.Type == "string" && cell.Formatted():
		return nil, errNumber
	case key.Type == "string", key.Type == "array", cell.Literal:
	case thousandOrFraction.MatchString(text):
		return nil, errors.New("the separator may be for thousands or for decimals; " +
			"write the number with none, or with another count of decimals")
	case key.Type == "integer":
		text = emptyDecimals.ReplaceAllString(text, "$1")
	default:
		text = decimalComma.ReplaceAllString(text, "$1.$2")
	}
	return key.Read(text), nil
}

func readSwitch(key config.Key, cell sheet.Cell) any {
	cell.Text = strings.ToUpper(cell.Text)
	if truth, ok := cell.Truth(); ok {
		return truth
	} else if cell.Text == "YES" || cell.Text == "NO" {
		return cell.Text == "YES"
	}
	return key.Read(cell.Text)
}
