"""What a folder is for, by the names that mail clients and providers give it."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Role = Literal["inbox", "junk", "not junk", "trash", "drafts", "sent", "no mail", "deleted", "kept", ""]

_NAMES: dict[Role, str] = {
    "inbox": """
        inbox, maildir, posteingang, boîte de réception, bandeja de entrada, recibidos, posta in arrivo,
        postvak in, caixa de entrada, inkorg, indbakke, innboks, saapuneet, odebrane, doručená pošta, входящие,
        收件箱, 受信トレイ""",
    "not junk": """
        ham, not spam, no spam, non spam, not junk, non junk, kein spam, false positive, false positives,
        learn ham,
        rescued, spam ok, spam fp, junk ok, spam not, spam false""",
    "junk": """
        junk, spam, junk mail, junk email, bulk, bulk mail, spambox, spams, caughtspam, probably spam,
        possible spam, almost certainly spam, learn spam, missed spam, phishing, quarantine, virus, infected,
        infected items, spamverdacht, unerwünscht, werbung, quarantäne, courrier indésirable,
        courriers indésirables, indésirables, indésirable, éléments indésirables, pourriel, pourriels,
        correo no deseado, no deseado, no deseados, correo basura, correu brossa, posta indesiderata, indesiderata,
        indesiderati, ongewenste email, ongewenst, ongewenste post, ongewenste berichten, reclame, lixo eletrônico,
        lixo electrónico, email de lixo, indesejados, correio eletrónico não solicitado, skräppost, skräp,
        uønsket mail, uønsket post, uønsket epost, uønsket, søppelpost, roskaposti, ruslpóstur, wiadomości śmieci,
        niechciane, nevyžádaná pošta, nevyžádané, nevyžiadaná pošta, levélszemét, email nedorit, nesolicitate,
        neželena pošta, neželena epošta, neželjena pošta, bezvrijedna epošta, rämpspost, nevēlamais epasts,
        mēstules, nepageidaujamas el paštas, šlamštas, gereksiz, gereksiz eposta, önemsiz eposta, istenmeyen,
        istenmeyen posta, спам, нежелательная почта, небажана пошта, нежелана поща, ανεπιθύμητα,
        ανεπιθύμητη αλληλογραφία, דואר זבל, ספאם, البريد غير الهام, البريد الإلكتروني غير الهام,
        الرسائل غير المرغوب فيها, هرزنامه, स्पैम, อีเมลขยะ, จดหมายขยะ, thư rác, email rác, email sampah, 垃圾邮件,
        垃圾郵件, 垃圾箱, 迷惑メール, スパム, 정크 메일, 스팸함, 스팸, 스팸 메일함, 스팸 편지함""",
    "trash": """
        trash, bin, deleted, deleted items, deleted messages, wastebasket, recycle bin, rubbish, expunged,
        recoverable items, papierkorb, gelöscht, gelöschte elemente, gelöschte objekte, gelöschte nachrichten,
        mülleimer, corbeille, éléments supprimés, messages supprimés, papelera, elementos eliminados, eliminados,
        paperera, cestino, posta eliminata, elementi eliminati, prullenbak, prullenmand, verwijderde items,
        lixeira, lixo, reciclagem, itens excluídos, itens eliminados, papperskorg, papperskorgen, borttaget,
        borttagna objekt, papirkurv, slettet post, slettede elementer, roskakori, poistetut, kosz,
        elementy usunięte, koš, kôš, odstraněná pošta, odstránené položky, kuka, lomtár, törölt elemek,
        coș de gunoi, elemente șterse, smeti, smeće, izbrisano, izbrisane stavke, prügikast, kustutatud, miskaste,
        šiukšliadėžė, šiukšlinė, çöp, çöp kutusu, silinmiş öğeler, корзина, удаленные, кошик, видалені, кошче,
        изтрити, κάδος, κάδος απορριμμάτων, διαγραμμένα, אשפה, פריטים שנמחקו, المهملات, العناصر المحذوفة, ถังขยะ,
        thùng rác, sampah, 已删除, 已删除邮件, 废纸篓, 废件箱, 垃圾桶, 刪除的郵件, ゴミ箱, ごみ箱,
        削除済みアイテム, 휴지통,
        mensajes eliminados, messaggi eliminati, mensagens excluídas, mensagens apagadas, verwijderde berichten,
        elements suprimits, raderade meddelanden, 已删除项目, 已刪除的郵件, 已刪除, 지운 메일함, 削除済み,
        지운 편지함""",
    "drafts": """
        draft, drafts, postponed, templates, outbox, unsent messages, scheduled, entwürfe, entwurf, vorlagen,
        postausgang, brouillons, brouillon, boîte d'envoi, borradores, bandeja de salida, esborranys, bozze,
        posta in uscita, concepten, postvak uit, rascunhos, caixa de saída, utkast, kladder, kladd, luonnokset,
        wersje robocze, kopie robocze, robocze, szkice, koncepty, rozepsané, piszkozatok, ciorne, schițe, osnutki,
        skice, mustandid, melnraksti, juodraščiai, taslaklar, черновики, исходящие, чернетки, чернови, πρόχειρα,
        טיוטות, المسودات, مسودات, ร่างจดหมาย, thư nháp, draf, 草稿, 草稿箱, 下書き, 送信トレイ, 임시 보관함""",
    "sent": """
        sent, sent items, sent mail, sent messages, gesendet, gesendete elemente, gesendete objekte,
        mensajes enviados, messaggi inviati, mensagens enviadas, elements enviats, skickade meddelanden,
        보낸 메일함, 已发送项目, 已傳送郵件,
        gesendete nachrichten, envoyés, éléments envoyés, messages envoyés, enviados, elementos enviados, enviadas,
        enviats, posta inviata, inviati, inviata, elementi inviati, verzonden, verzonden items,
        verzonden berichten, itens enviados, emails enviados, skickat, skickade, skickade objekt, sendt,
        sendt post, sendte elementer, lähetetyt, wysłane, elementy wysłane, odeslaná pošta, odeslané,
        odoslaná pošta, odoslané, elküldött, elküldött elemek, elküldött levelek, trimise, elemente trimise,
        poslano, poslane stavke, saadetud, nosūtītie, išsiųsti, gönderilenler, gönderilmiş öğeler,
        gönderilmiş postalar, отправленные, надіслані, изпратени, απεσταλμένα, נשלח, פריטים שנשלחו, דואר יוצא,
        البريد المرسل, العناصر المرسلة, ส่งแล้ว, thư đã gửi, đã gửi, terkirim, 已发送, 已发送邮件, 已发邮件,
        寄件備份, 送信済み, 送信済みアイテム, 送信済みメール, 送信済みトレイ, 보낸 편지함""",
    "no mail": "calendar, contacts, chat, chats, conversation history, sync issues, rss feeds",
}
_MAILBOX_ENDINGS = re.compile(r"(?:\.(?:mbox|mbx|imapmbox|sbd|directory|gz|bz2|xz|zst|lz4|zip|tar|tgz))+\Z", re.I)
# Here a dot does not part levels: a message's file, and a domain such as spam.example.org.
_NOT_A_FOLDER = re.compile(
    r"\d.*\..*|.*\.(?i:eml|emlx|msg|txt)|[a-z0-9@.-]+\.(?!old|alt|bin)(?:[a-z]{2,3}|info|email|example)"
)
_ACCOUNT = re.compile(r"\A\[[^\]]*\][ _-]*(?=\w)| \([^)]*\)\Z")  # [Gmail]_Spam, Drafts (Work)
_MODIFIED_UTF7 = re.compile(r"&([A-Za-z0-9+,]+)-")
_ESCAPED = re.compile(r"(?:%[0-9A-F]{2})+")
_WORD = re.compile(r"[^\W\d_]+")
# What people and programs put beside such a name: "Old Spam", "sent-mail-jan-2026".
_ADDITION = re.compile(
    r"old|alt|archived?|archiv|backup|copy|folder|my|msgs|(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|(?:sept?|nov|dec)(?:ember)?|oct(?:ober)?"
)
_OPEN_ENDED = ("junk", "spam", "trash", "deleted")  # with any one word after it
# People also keep mail that they want under these names, or mail about the subject.
_AMBIGUOUS = ("werbung", "reclame", "bulk", "phishing", "virus")


def _words(name: str) -> list[str]:
    """Without case, accents, digits and punctuation."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    return _WORD.findall("".join([char for char in letters if not unicodedata.category(char).startswith("M")]))


@lru_cache(maxsize=1)
def _roles() -> dict[str, Role]:
    return {"".join(_words(name)): role for role, names in _NAMES.items() for name in names.split(",")}


def decoded_name(name: str) -> str:
    """From modified UTF-7 (RFC 3501 5.1.3), the percent signs of some copying tools, and old Latin-1 file names."""
    name = re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), name)
    name = _ESCAPED.sub(lambda run: bytes.fromhex(run[0].replace("%", "")).decode("utf-8", "replace"), name)
    return _MODIFIED_UTF7.sub(lambda run: f"+{run[1]}-".replace(",", "/").encode().decode("utf-7", "replace"), name)


@lru_cache(maxsize=4096)
def roles_of(name: str) -> tuple[Role, ...]:
    """One for each level of a name such as .Junk.Rescued, from the top. A level that is only a date has none."""
    name = _ACCOUNT.sub("", _MAILBOX_ENDINGS.sub("", name[:255]))
    if _NOT_A_FOLDER.fullmatch(name):
        return ("",)
    return tuple(role_of(level) for level in re.split(r"[.^]", name) if _WORD.search(level)) or ("",)


def _named_role(words: list[str]) -> Role:
    roles = _roles()
    return roles.get("".join(words)) or roles.get("".join(word for word in words if not _ADDITION.fullmatch(word)), "")


def role_of(level: str) -> Role:
    words = _words(decoded_name(level))
    return _named_role(words) or (_roles()[words[0]] if len(words) == 2 and words[0] in _OPEN_ENDED else "")


def is_surely_junk(level: str) -> bool:
    """So that all in it can be learned as spam without anyone having named it."""
    words = _words(decoded_name(level))
    return _named_role(words) == "junk" and (words == ["bulk", "mail"] or set(words).isdisjoint(_AMBIGUOUS))
