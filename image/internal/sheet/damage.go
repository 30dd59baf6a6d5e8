package sheet

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"unicode/utf8"
)

// RetypeAdvice is the way out for a cell that a spreadsheet has taken for a number or a date.
const RetypeAdvice = `format the column as text and enter it again, or if it is right, make the cell's text ="VALUE"`

var (
	controlCode  = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f]`)
	scientific   = regexp.MustCompile(`^-?\d([.,]\d+)?[Ee][+-]\d+$`)
	formulaError = regexp.MustCompile(`^(#[¡¿]?[\p{Lu}/0_ ]{3,}[!?]|#(N/[ABD]|NV|Н/Д)|Err:\d{3}|#{3,})$`)
	dayAndMonth  = regexp.MustCompile(`^(\d\d?(-|\. )` + month + `|` + month + `-\d\d)$`)
	grouped      = regexp.MustCompile(`^[1-9]\d{0,2}([,.'’ \x{a0}\x{202f}]\d{3})+([.,]00)?$|^\d{3,}[.,]00?$`)
	// rounded has more than the 15 digits that a spreadsheet keeps of a number.
	rounded = regexp.MustCompile(`^[1-9]\d{14}0+$`)
)

const month = `(Jan|Feb|Mar|Mrz|Apr|May|Mai|Jun|Jul|Aug|Sep|Oct|Okt|Nov|Dec|Dez)`

// Damage says why the cell is not what was typed into it, if that shows. It does not quote the text.
func (c Cell) Damage() error {
	switch {
	case strings.ContainsRune(c.Text, utf8.RuneError):
		return errors.New(`the text is not UTF-8; save the file as "CSV UTF-8", or name its code page, ` +
			"as in --encoding windows-1252")
	case controlCode.MatchString(c.Text):
		return errors.New("the text contains a control character, as if copied from a terminal; type it again")
	case c.Literal:
	case formulaError.MatchString(c.Text):
		return errors.New("the spreadsheet has saved an error in place of a value; correct the cell or its formula")
	case scientific.MatchString(c.Text):
		return errors.New("the spreadsheet has turned it into a number in scientific notation, which loses digits; " +
			RetypeAdvice)
	case dayAndMonth.MatchString(c.Text):
		return errors.New("the spreadsheet has turned it into a date; " + RetypeAdvice)
	case rounded.MatchString(c.Text):
		return errors.New("the spreadsheet seems to have rounded it to 15 digits; " + RetypeAdvice)
	}
	return nil
}

// Formatted says whether the text looks like a number with separators between its thousands, or with empty decimals.
func (c Cell) Formatted() bool {
	_, notAnAddress := netip.ParseAddr(c.Text)
	return !c.Literal && grouped.MatchString(c.Text) && notAnAddress != nil
}

// Truth reads true or false as a spreadsheet writes them, in the language that it runs in.
func (c Cell) Truth() (truth, ok bool) {
	switch c.Text {
	case "TRUE", "WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "SANT", "SAND", "SANN", "TOSI",
		"PRAWDA", "PRAVDA", "IGAZ", "DOĞRU", "ИСТИНА":
		return true, !c.Literal
	case "FALSE", "FALSCH", "FAUX", "FALSO", "ONWAAR", "FALSKT", "FALSK", "USANN", "EPÄTOSI",
		"FAŁSZ", "NEPRAVDA", "HAMIS", "YANLIŞ", "ЛОЖЬ":
		return false, !c.Literal
	}
	return false, false
}
