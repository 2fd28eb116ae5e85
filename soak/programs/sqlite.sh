set -euo pipefail
sqlite3 -bail -init /dev/null words.db <<'SQL'
pragma journal_mode = wal;
create table words (id integer primary key, word text, facts text);
with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < 30000)
    insert into words select n, printf('%x', n * n % 9973), json_object('rest', n % 7) from numbers;
create index by_word on words (word);
begin; update words set word = word || word; rollback;
delete from words where id % 5 = 0;
vacuum;
select facts ->> 'rest', count(distinct word), length(group_concat(word)) from words group by 1;
select sum(place) from (select rank() over (partition by facts order by word) as place from words);
select count(*) from words a join words b using (word);
pragma integrity_check;
SQL
sqlite3 -init /dev/null words.db .dump | cksum
